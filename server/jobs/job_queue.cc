#include "server/jobs/job_queue.h"

#include <set>

#include "core/math/parallel.h"
#include "server/runtime/log.h"
#include "server/runtime/repeat.h"

namespace learnd {
namespace {

using Phase = JobRecord::Phase;

constexpr size_t kMostOpenJobs = 100;
// A job that kills its server must not go on to kill them all.
constexpr int kMostInterruptions = 3;
constexpr double kSecondsBetweenPolls = 0.1;
constexpr double kSecondsBetweenStoredReports = 0.5;
constexpr double kSecondsBetweenReports = 0.1;

uint64_t Megabytes(uint64_t bytes) { return (bytes + 999'999) / 1'000'000; }

absl::Status CancelledError(uint64_t id) {
  return absl::CancelledError(absl::StrCat("job ", id, " was cancelled"));
}

absl::Status LeftBehindError(uint64_t id) {
  return absl::UnavailableError(absl::StrCat(
      "this replica is stopping and the job goes on; follow it with `learnctl job watch ", id,
      "`"));
}

absl::StatusOr<JobRecord> AddIfRoom(Sql& sql, JobRecord record, const StoredRequest& request) {
  if (ListOpenJobs(sql).size() >= kMostOpenJobs) {
    return absl::ResourceExhaustedError(
        absl::StrCat(kMostOpenJobs, " jobs are already waiting or running; try again later"));
  }
  record.created = UnixMicros();
  record.id = AddJob(sql, record, request);
  return record;
}

}  // namespace

class JobQueue::Job final : public JobContext {
 public:
  Job(JobQueue& owner, JobRecord first, Work body, bool is_stored)
      : record(std::move(first)), work(std::move(body)), stored(is_stored), queue_(owner) {}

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
    queue_.Publish(record);
  }

  double Seconds() const override { return stopwatch.Seconds(); }

  absl::Status Succeed(Sql& sql, JobRecord& result) override {
    result.seconds = stopwatch.Seconds();
    end_written = EndJob(sql, result);
    return end_written ? absl::OkStatus() : CancelledError(result.id);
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

  JobRecord record;
  Work work;  // Whoever takes it ends the job.
  const bool stored;
  bool end_written = false;
  Stopwatch stopwatch;

 private:
  JobQueue& queue_;
  uint64_t reserved_bytes_ = 0;
  absl::Status stop_reason_;
  std::atomic<bool> stopped_ = false;
};

JobQueue::JobQueue(Database& database, Resources budget, int concurrent_jobs, Watcher on_end,
                   StoredWork run_stored)
    : database_(database),
      budget_(budget),
      concurrent_jobs_(concurrent_jobs),
      on_end_(std::move(on_end)),
      run_stored_(std::move(run_stored)),
      threads_(concurrent_jobs) {
  if (!database.shared()) return;
  poller_ = Repeat(kSecondsBetweenPolls, [this] {
    Poll();
    return kSecondsBetweenPolls;
  });
}

absl::StatusOr<uint64_t> JobQueue::Submit(const std::string& model, const std::string& learner,
                                          Work work, const std::string& actor) {
  const std::lock_guard claiming(claim_mutex_);
  ASSIGN_OR_RETURN(const JobRecord record, database_.WriteValue([&](Sql& sql) {
    absl::StatusOr<JobRecord> added =
        AddIfRoom(sql, {.model = model, .learner = learner, .actor = actor}, {});
    if (added.ok()) ClaimJob(sql, *added, database_.server_id());
    return added;
  }));
  Start(record, std::move(work), /*stored=*/false);
  return record.id;
}

absl::StatusOr<uint64_t> JobQueue::Submit(const std::string& model, const std::string& learner,
                                          const StoredRequest& request, const std::string& actor) {
  ASSIGN_OR_RETURN(const JobRecord record, database_.WriteValue([&](Sql& sql) {
    return AddIfRoom(sql, {.model = model, .learner = learner, .actor = actor}, request);
  }));
  Poll();
  return record.id;
}

void JobQueue::Start(JobRecord record, Work work, bool stored) {
  const auto job = std::make_shared<Job>(*this, std::move(record), std::move(work), stored);
  {
    const std::lock_guard lock(mutex_);
    if (draining_) job->Stop(ServerStoppedError());
    active_[job->record.id] = job;
  }
  threads_.Post([this, job] { Run(job); });
}

void JobQueue::Run(const std::shared_ptr<Job>& job) {
  // The threads of ParallelFor are started from here, and inherit this.
  YieldToServing();
  std::unique_lock lock(mutex_);
  Work work = std::exchange(job->work, nullptr);
  if (work == nullptr) return;
  job->record.phase = Phase::kRunning;
  job->stopwatch = {};
  Publish(job->record);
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
  if (!job->end_written) result.seconds = job->stopwatch.Seconds();
  End(*job, std::move(result));
}

// A stored job that the store failed under keeps its claim, and so Poll runs it again.
void JobQueue::End(Job& job, JobRecord result) {
  result.phase = Phase::kEnded;
  std::unique_lock lock(mutex_);
  const bool draining = draining_;
  lock.unlock();
  absl::StatusOr<JobRecord> stored = result;
  if (!job.end_written || !result.outcome.ok()) {
    stored = database_.WriteValue([&](Sql& sql) {
      if (!job.stored || !absl::IsUnavailable(result.outcome)) {
        EndJob(sql, result);
      } else if (draining) {
        ReleaseJob(sql, result);
      }
      return FindJob(sql, result.id);
    });
  }
  if (!stored.ok() && !job.stored) {
    database_.Eventually([result](Sql& sql) { EndJob(sql, result); });
    stored = result;
  }
  const bool ended = stored.ok() && stored->phase == Phase::kEnded;
  // An error's message may quote a cell, so the log gets only its code.
  LogInfo(absl::StrCat(
      "job ", result.id, result.model.empty() ? "" : " for model ", result.model,
      ended ? " ended: " + absl::StatusCodeToString(stored->outcome.code()) : " will run again"));
  lock.lock();
  if (ended && stored->attempt == result.attempt) on_end_(*stored);
  if (ended) Publish(*stored);
  job.Release();
  active_.erase(result.id);
}

void JobQueue::Publish(const JobRecord& record) {
  const auto found = watched_.find(record.id);
  if (found == watched_.end()) return;
  Watched& watched = found->second;
  const bool changed = std::exchange(watched.shown, record) != record;
  std::erase_if(watched.watchers, [&](const std::weak_ptr<Watcher>& weak) {
    const std::shared_ptr<Watcher> watcher = weak.lock();
    if (watcher != nullptr && changed) (*watcher)(record);
    return watcher == nullptr;
  });
  if (watched.watchers.empty() || record.phase == Phase::kEnded) watched_.erase(found);
}

void JobQueue::Poll() {
  const std::lock_guard claiming(claim_mutex_);
  std::unique_lock lock(mutex_);
  std::set<uint64_t> wanted;
  std::vector<JobRecord> progress;
  for (const auto& [id, watched] : watched_) wanted.insert(id);
  for (const auto& [id, job] : active_) {
    wanted.insert(id);
    progress.push_back(job->record);
  }
  lock.unlock();

  std::map<uint64_t, JobRecord> records;
  const absl::Status read = database_.Read([&](Sql& sql) {
    for (const JobRecord& open : ListOpenJobs(sql)) records[open.id] = open;
    for (const uint64_t id : wanted) {
      if (records.contains(id)) continue;
      const absl::StatusOr<JobRecord> ended = FindJob(sql, id);
      records[id] =
          ended.value_or(JobRecord{.id = id, .phase = Phase::kEnded, .outcome = ended.status()});
    }
    return absl::OkStatus();
  });
  if (!read.ok()) return;

  std::vector<JobRecord> claimable;
  lock.lock();
  for (const auto& [id, record] : records) {
    const bool ended = record.phase == Phase::kEnded;
    if (const auto own = active_.find(id); own != active_.end()) {
      if (ended || record.attempt != own->second->record.attempt)
        own->second->Stop(CancelledError(id));
      continue;
    }
    Publish(record);
    if (!ended && (record.server == 0 || record.server == database_.server_id()))
      claimable.push_back(record);
  }
  const size_t room = draining_ ? 0 : concurrent_jobs_ - std::min(concurrent_jobs_, active_.size());
  unclaimed_ = claimable.size() - std::min(claimable.size(), room);
  claimable.resize(claimable.size() - unclaimed_);
  lock.unlock();

  for (const JobRecord& record : claimable) Claim(record);
  if (progress.empty() || since_progress_stored_.Seconds() < kSecondsBetweenStoredReports) return;
  since_progress_stored_ = {};
  const auto store = [&](Sql& sql) {
    for (const JobRecord& record : progress) StoreProgress(sql, record);
    return absl::OkStatus();
  };
  database_.Write(store, WriteScope::OwnRows()).IgnoreError();
}

void JobQueue::Claim(JobRecord record) {
  const std::optional<std::string> request =
      database_.WriteValue([&](Sql& sql) { return ClaimJob(sql, record, database_.server_id()); })
          .value_or(std::nullopt);
  if (!request) return;
  const bool runnable = !request->empty() && record.interruptions < kMostInterruptions;
  const Work give_up = [stored = !request->empty()](JobContext&, JobRecord&) {
    if (!stored) return ServerStoppedError();
    return absl::AbortedError(absl::StrCat("the job was interrupted ", kMostInterruptions,
                                           " times; see if replicas are running out of memory"));
  };
  Start(std::move(record), runnable ? std::bind_front(run_stored_, *request) : give_up, runnable);
}

absl::Status JobQueue::Watch(uint64_t id, const std::shared_ptr<Watcher>& watcher) {
  std::unique_lock lock(mutex_);
  JobRecord record;
  if (!active_.contains(id)) {
    lock.unlock();
    ASSIGN_OR_RETURN(record, database_.ReadValue([&](Sql& sql) { return FindJob(sql, id); }));
    lock.lock();
  }
  if (active_.contains(id)) {
    record = active_[id]->record;
  } else if (record.phase != Phase::kEnded && !database_.shared()) {
    return absl::UnavailableError("the store has no record of how the job ended");
  }
  (*watcher)(record);
  if (record.phase == Phase::kEnded) return absl::OkStatus();
  if (drained_) return LeftBehindError(id);
  watched_.try_emplace(id, record).first->second.watchers.push_back(watcher);
  return absl::OkStatus();
}

absl::StatusOr<JobRecord> JobQueue::Cancel(uint64_t id) {
  if (std::unique_lock lock(mutex_); active_.contains(id)) {
    const std::shared_ptr<Job> job = active_[id];
    job->Stop(CancelledError(id));
    JobRecord record = job->record;
    const Work never_run = std::exchange(job->work, nullptr);
    lock.unlock();
    record.outcome = job->CheckCancelled();
    if (never_run != nullptr) End(*job, std::move(record));
  }
  bool was_unclaimed = false;
  ASSIGN_OR_RETURN(JobRecord cancelled, database_.WriteValue([&](Sql& sql) {
    absl::StatusOr<JobRecord> record = FindJob(sql, id);
    if (!record.ok()) return record;
    record->outcome = CancelledError(id);
    was_unclaimed = EndJob(sql, *record) && record->server == 0;
    return FindJob(sql, id);
  }));
  if (was_unclaimed) on_end_(cancelled);
  return cancelled;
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
  Counts counts{.queued = unclaimed_};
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
  poller_ = {};
  const std::lock_guard lock(mutex_);
  drained_ = true;
  while (!watched_.empty()) {
    JobRecord left = watched_.begin()->second.shown;
    left.phase = Phase::kEnded;
    left.outcome = LeftBehindError(left.id);
    Publish(left);
  }
}

}  // namespace learnd
