#include "server/jobs/job_queue.h"

#include "core/math/parallel.h"
#include "server/runtime/log.h"

namespace learnd {
namespace {

using Phase = JobRecord::Phase;

constexpr size_t kMostActiveJobs = 100;
constexpr double kSecondsBetweenReports = 0.1;

uint64_t Megabytes(uint64_t bytes) { return (bytes + 999'999) / 1'000'000; }

}  // namespace

absl::Status ServerStoppedError() {
  return absl::UnavailableError("the server stopped before the job ended; train again");
}

class JobQueue::Job final : public JobContext {
 public:
  Job(JobQueue& owner, JobRecord first, Work body)
      : record(std::move(first)), work(std::move(body)), queue_(owner) {}

  absl::Status CheckCancelled() const override {
    return stopped_ ? stop_reason_ : absl::OkStatus();
  }

  void ReportProgress(absl::string_view stage, double fraction) override {
    const std::lock_guard lock(queue_.mutex_);
    const double seconds = stopwatch.Seconds();
    if (stage == record.stage && seconds < record.seconds + kSecondsBetweenReports) return;
    record.stage = std::string(stage);
    record.fraction = fraction;
    record.seconds = seconds;
    Publish();
  }

  void ReportLearner(const std::string& learner) override {
    const std::lock_guard lock(queue_.mutex_);
    record.learner = learner;
  }

  absl::Status ReserveMemory(uint64_t bytes) override {
    const uint64_t budget = queue_.budget_.memory_bytes;
    if (bytes > budget) {
      return absl::ResourceExhaustedError(
          absl::StrCat("training needs about ", Megabytes(bytes), " MB and jobs may use ",
                       Megabytes(budget), " MB; use less data, or give the server more memory"));
    }
    std::unique_lock lock(queue_.mutex_);
    // A waiting job counts as holding nothing, or two of them could wait for each other.
    Release();
    queue_.changed_.wait(lock,
                         [&] { return stopped_ || queue_.reserved_bytes_ + bytes <= budget; });
    queue_.reserved_bytes_ += reserved_bytes_ = bytes;
    return CheckCancelled();
  }

  // The rest needs the queue's lock.

  void Release() {
    queue_.reserved_bytes_ -= std::exchange(reserved_bytes_, 0);
    queue_.changed_.notify_all();
  }

  void Stop(absl::Status reason) {
    if (stopped_) return;
    stop_reason_ = std::move(reason);
    stopped_ = true;
    queue_.changed_.notify_all();
  }

  void Publish() {
    std::erase_if(watchers, [this](const std::weak_ptr<Watcher>& weak) {
      const std::shared_ptr<Watcher> watcher = weak.lock();
      if (watcher != nullptr) (*watcher)(record);
      return watcher == nullptr;
    });
  }

  JobRecord record;
  Work work;  // Whoever takes it ends the job.
  Stopwatch stopwatch;
  std::vector<std::weak_ptr<Watcher>> watchers;

 private:
  JobQueue& queue_;
  uint64_t reserved_bytes_ = 0;
  absl::Status stop_reason_;
  std::atomic<bool> stopped_ = false;
};

JobQueue::JobQueue(Database& database, Resources budget, int concurrent_jobs, Watcher on_end)
    : database_(database), budget_(budget), on_end_(std::move(on_end)), threads_(concurrent_jobs) {}

absl::StatusOr<uint64_t> JobQueue::Submit(const std::string& model, const std::string& learner,
                                          Work work) {
  if (const std::lock_guard lock(mutex_); active_.size() >= kMostActiveJobs) {
    return absl::ResourceExhaustedError(
        absl::StrCat(kMostActiveJobs, " jobs are already waiting or running; try again later"));
  }
  JobRecord record{.model = model, .learner = learner, .created = UnixMicros()};
  ASSIGN_OR_RETURN(record.id, database_.WriteValue([&](Sql& sql) { return AddJob(sql, record); }));
  const auto job = std::make_shared<Job>(*this, record, std::move(work));
  {
    const std::lock_guard lock(mutex_);
    if (draining_) job->Stop(ServerStoppedError());
    active_[record.id] = job;
  }
  threads_.Post([this, job] { Run(job); });
  return record.id;
}

void JobQueue::Run(const std::shared_ptr<Job>& job) {
  // The threads of ParallelFor are started from here, and inherit this.
  YieldToServing();
  std::unique_lock lock(mutex_);
  Work work = std::exchange(job->work, nullptr);
  if (work == nullptr) return;
  job->record.phase = Phase::kRunning;
  job->stopwatch = {};
  job->Publish();
  JobRecord result = job->record;
  lock.unlock();

  result.outcome = job->CheckCancelled();
  try {
    if (result.outcome.ok()) {
      WithThreadBudget(budget_.threads, [&] { result.outcome = work(*job, result); });
    }
  } catch (const std::bad_alloc&) {
    result.outcome = absl::ResourceExhaustedError("training ran out of memory");
  }
  work = nullptr;
  result.seconds = job->stopwatch.Seconds();
  End(*job, std::move(result));
}

void JobQueue::End(Job& job, JobRecord result) {
  result.phase = Phase::kEnded;
  const absl::Status stored = database_.Write([&](Sql& sql) {
    EndJob(sql, result);
    return absl::OkStatus();
  });
  // An error's message may quote a cell, so the log gets only its code.
  LogInfo(absl::StrCat("job ", result.id, " for model ", result.model,
                       " ended: ", absl::StatusCodeToString(result.outcome.code()),
                       stored.ok() ? "" : "; its record was not stored"));
  const std::lock_guard lock(mutex_);
  job.record = std::move(result);
  on_end_(job.record);
  job.Publish();
  job.Release();
  active_.erase(job.record.id);
}

absl::Status JobQueue::Watch(uint64_t id, const std::shared_ptr<Watcher>& watcher) {
  if (const std::lock_guard lock(mutex_); active_.contains(id)) {
    active_[id]->watchers.push_back(watcher);
    (*watcher)(active_[id]->record);
    return absl::OkStatus();
  }
  ASSIGN_OR_RETURN(JobRecord record,
                   database_.ReadValue([&](Sql& sql) { return FindJob(sql, id); }));
  if (record.phase != Phase::kEnded) {
    return absl::UnavailableError("the store has no record of how the job ended");
  }
  (*watcher)(record);
  return absl::OkStatus();
}

absl::StatusOr<JobRecord> JobQueue::Cancel(uint64_t id) {
  if (std::unique_lock lock(mutex_); active_.contains(id)) {
    const std::shared_ptr<Job> job = active_[id];
    job->Stop(absl::CancelledError(absl::StrCat("job ", id, " was cancelled")));
    JobRecord record = job->record;
    const Work never_run = std::exchange(job->work, nullptr);
    lock.unlock();
    if (never_run == nullptr) return record;
    record.outcome = job->CheckCancelled();
    End(*job, std::move(record));
  }
  return database_.ReadValue([&](Sql& sql) { return FindJob(sql, id); });
}

absl::StatusOr<std::vector<JobRecord>> JobQueue::List() {
  std::map<uint64_t, JobRecord> current;
  {
    const std::lock_guard lock(mutex_);
    for (const auto& [id, job] : active_) current[id] = job->record;
  }
  ASSIGN_OR_RETURN(std::vector<JobRecord> jobs, database_.ReadValue(ListJobs));
  for (JobRecord& job : jobs) {
    if (job.phase != Phase::kEnded && current.contains(job.id)) job = current[job.id];
  }
  return jobs;
}

JobQueue::Counts JobQueue::counts() const {
  const std::lock_guard lock(mutex_);
  Counts counts;
  for (const auto& [id, job] : active_) {
    ++(job->record.phase == Phase::kQueued ? counts.queued : counts.running);
  }
  return counts;
}

void JobQueue::Drain(double seconds) {
  {
    std::unique_lock lock(mutex_);
    draining_ = true;
    changed_.wait_for(lock, std::chrono::duration<double>(seconds),
                      [this] { return active_.empty(); });
    for (const auto& [id, job] : active_) job->Stop(ServerStoppedError());
  }
  threads_.Stop();
}

}  // namespace learnd
