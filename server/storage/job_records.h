#pragma once

#include <string>
#include <vector>

#include "server/storage/sql.h"

namespace learnd {

inline constexpr int kJobsKept = 1000;

struct JobRecord {
  enum class Phase : uint8_t { kQueued, kRunning, kEnded };

  bool operator==(const JobRecord&) const = default;

  uint64_t id = 0;
  std::string model;
  std::string learner;
  int64_t created = 0;
  Phase phase = Phase::kQueued;
  double seconds = 0;
  // While running.
  std::string stage;
  double fraction = 0;
  // Once ended.
  absl::Status outcome;
  uint32_t version = 0;
  std::string task;
  uint64_t rows = 0;
  std::vector<std::string> notes;  // With no line breaks.
  std::string findings;            // JSON. Lists of jobs leave it out.

  std::string actor;  // Who started it, if it has no model to say who may see it.

  int64_t server = 0;     // Which has claimed it, if that server still has its lease.
  int attempt = 0;        // The number of claims. Only the latest may change the record.
  int interruptions = 0;  // Claims that were neither ended nor released.
};

// All that another server needs to run a job.
struct StoredRequest {
  std::string bytes;
  int64_t blob = 0;  // A transient blob of data to keep until the job ends, if any.
};

// How a job ends if its server stops first and no other can run it.
absl::Status ServerStoppedError();

// Returns its id, and forgets ended jobs beyond the latest kJobsKept.
uint64_t AddJob(Sql& sql, const JobRecord& job, const StoredRequest& request);
// Makes `job` the claim of `server`, and returns its request. Nothing if the job has ended or been
// claimed since it was read.
std::optional<std::string> ClaimJob(Sql& sql, JobRecord& job, int64_t server);

// These three do nothing if the job has ended or `job.attempt` is not its latest.
void StoreProgress(Sql& sql, const JobRecord& job);
void ReleaseJob(Sql& sql, const JobRecord& job);
bool EndJob(Sql& sql, const JobRecord& job);
void EndOpenJobs(Sql& sql, const absl::Status& outcome);

absl::StatusOr<JobRecord> FindJob(Sql& sql, uint64_t id);
// Newest first.
std::vector<JobRecord> ListJobs(Sql& sql);
// Those that have not ended, oldest first.
std::vector<JobRecord> ListOpenJobs(Sql& sql);

}  // namespace learnd
