#pragma once

#include <atomic>
#include <condition_variable>
#include <functional>
#include <map>
#include <memory>
#include <mutex>

#include "core/model/learner.h"
#include "server/runtime/clock.h"
#include "server/runtime/resources.h"
#include "server/runtime/thread_pool.h"
#include "server/storage/database.h"
#include "server/storage/job_records.h"

namespace learnd {

// What a running job can ask of its queue.
class JobContext : public FitContext {
 public:
  // Makes `bytes` the job's share of the memory budget, waiting until other jobs leave that much.
  // RESOURCE_EXHAUSTED if it could never fit.
  virtual absl::Status ReserveMemory(uint64_t bytes) = 0;
  // Ends the job as a success, in the transaction that stores its result, so that a job that runs
  // twice stores one. CANCELLED if it has ended or gone to another server.
  virtual absl::Status Succeed(Sql& sql, JobRecord& result) = 0;
};

// Runs training jobs on threads of low priority, within one budget of threads and memory, and
// keeps a record of each. A job needs no caller to stay. On a shared store, any server's queue can
// list, watch and cancel any job. Thread-safe.
class JobQueue {
 public:
  // Fills in the results in its record; the queue sets the rest.
  using Work = std::function<absl::Status(JobContext&, JobRecord&)>;
  using StoredWork =
      std::function<absl::Status(const std::string& request, JobContext&, JobRecord&)>;
  // Called with a lock of the queue held, so it must be quick and must not call the queue.
  using Watcher = std::function<void(const JobRecord&)>;

  struct Counts {
    size_t queued = 0;
    size_t running = 0;
  };

  // `on_end` is told of each job that ends here. `run_stored` runs any server's stored requests.
  JobQueue(Database& database, Resources budget, int concurrent_jobs, Watcher on_end,
           StoredWork run_stored);
  ~JobQueue() { Drain(0); }

  // Adds a job that only this server can run, and returns its id.
  absl::StatusOr<uint64_t> Submit(const std::string& model, const std::string& learner, Work work,
                                  const std::string& actor = "");
  // On a shared store: adds a job for whichever server has room first. It is run again if that
  // server stops or dies.
  absl::StatusOr<uint64_t> Submit(const std::string& model, const std::string& learner,
                                  const StoredRequest& request, const std::string& actor = "");
  // Calls `watcher` with the job now and as it changes, until it ends or the watcher is freed.
  absl::Status Watch(uint64_t id, const std::shared_ptr<Watcher>& watcher);
  absl::StatusOr<JobRecord> Cancel(uint64_t id);
  absl::StatusOr<std::vector<JobRecord>> List();
  // Those that wait for any server count as queued.
  Counts counts() const;
  const Resources& budget() const { return budget_; }

  // Refuses new jobs, gives the others `seconds` to end, stops those left and waits for them.
  void Drain(double seconds);

 private:
  class Job;

  struct Watched {
    JobRecord shown;
    std::vector<std::weak_ptr<Watcher>> watchers;
  };

  void Start(JobRecord record, Work work, bool stored);
  void Run(const std::shared_ptr<Job>& job);
  void End(Job& job, JobRecord result);
  // Needs `mutex_`.
  void Publish(const JobRecord& record);
  // Exchanges news with the other servers, through the store.
  void Poll();
  void Claim(JobRecord record);

  Database& database_;
  const Resources budget_;
  const size_t concurrent_jobs_;
  const Watcher on_end_;
  const StoredWork run_stored_;

  // Held from a claim in the store until the job is in `active_`. Taken first.
  std::mutex claim_mutex_;
  Stopwatch since_progress_stored_;

  mutable std::mutex mutex_;  // Also guards the jobs.
  std::condition_variable changed_;
  std::map<uint64_t, std::shared_ptr<Job>> active_;
  std::map<uint64_t, Watched> watched_;
  size_t unclaimed_ = 0;
  uint64_t reserved_bytes_ = 0;
  bool draining_ = false;
  bool drained_ = false;

  ThreadPool threads_;
  std::jthread poller_;
};

}  // namespace learnd
