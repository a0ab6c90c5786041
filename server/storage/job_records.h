#pragma once

#include <string>
#include <vector>

#include "server/storage/sql.h"

namespace learnd {

inline constexpr int kJobsKept = 1000;

struct JobRecord {
  enum class Phase : uint8_t { kQueued, kRunning, kEnded };

  uint64_t id = 0;
  std::string model;
  std::string learner;
  int64_t created = 0;
  Phase phase = Phase::kQueued;
  double seconds = 0;
  // While running; not stored.
  std::string stage;
  double fraction = 0;
  // Once ended.
  absl::Status outcome;
  uint32_t version = 0;
  std::string task;
  uint64_t rows = 0;
  std::vector<std::string> notes;  // With no line breaks.
};

// Returns its id, and forgets ended jobs beyond the latest kJobsKept.
uint64_t AddJob(Sql& sql, const JobRecord& job);
void EndJob(Sql& sql, const JobRecord& job);
absl::StatusOr<JobRecord> FindJob(Sql& sql, uint64_t id);
// Newest first.
std::vector<JobRecord> ListJobs(Sql& sql);
// For start-up: ends the jobs that the previous server left, with `outcome`.
void EndInterruptedJobs(Sql& sql, const absl::Status& outcome);

}  // namespace learnd
