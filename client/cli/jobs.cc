#include "client/cli/jobs.h"

#include "client/cli/results.h"
#include "core/data/status.h"

namespace learnd::client {
namespace {

std::string HowToFollow(uint64_t job) {
  return absl::StrCat("follow it with `learnctl job watch ", job,
                      "`, or stop it with `learnctl job cancel ", job, "`");
}

}  // namespace

absl::StatusOr<JobData> OpenJobData(const Client& client, const std::string& data,
                                    const ReadOptions& read) {
  JobData source = {{.use = read.use}};
  if (const std::optional<std::string> name = StoredName(data)) {
    source.data = StoredDataset{*name};
  } else {
    ASSIGN_OR_RETURN(source.opened, OpenData(client, data, read));
    source.data = RowsWithProgress(*source.opened.reader);
  }
  OnInterrupt("interrupted; `learnctl job list` shows whether the job had started");
  return source;
}

Client::JobWatcher JobProgress(bool detach) {
  if (detach) return [](const Job&) { return false; };
  return [announced = false](const Job& job) mutable {
    if (!std::exchange(announced, true)) {
      OnInterrupt(absl::StrCat("job ", job.id, " is still running; ", HowToFollow(job.id)));
    }
    const bool running = job.state == Job::State::kRunning;
    ShowProgress(absl::StrCat("job ", job.id, ": ", running ? job.stage : StateName(job.state)),
                 running ? std::optional(job.fraction) : std::nullopt);
    return true;
  };
}

absl::Status PrintJob(bool json, const absl::StatusOr<Job>& job) {
  RETURN_IF_ERROR(job.status());
  for (const std::string& note : job->notes) Note(note);
  RETURN_IF_ERROR(Print(json, job));
  if (job->state != Job::State::kSucceeded) Note(HowToFollow(job->id));
  return absl::OkStatus();
}

}  // namespace learnd::client
