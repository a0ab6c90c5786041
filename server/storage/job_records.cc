#include "server/storage/job_records.h"

#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"

namespace learnd {
namespace {

std::vector<JobRecord> ReadJobs(Sql& sql, int64_t highest_id, int most) {
  std::vector<JobRecord> jobs;
  Rows rows = sql.Query(
      "SELECT id, model, learner, created, code IS NOT NULL, seconds, code, error, version, task, "
      "row_count, notes FROM jobs WHERE id <= $1 ORDER BY id DESC LIMIT $2",
      highest_id, most);
  while (rows.Next()) {
    JobRecord& job =
        jobs.emplace_back(rows.Integer(0), rows.Text(1), rows.Text(2), rows.Integer(3));
    if (rows.Integer(4) != 0) job.phase = JobRecord::Phase::kEnded;
    job.seconds = rows.Real(5);
    job.outcome = {static_cast<absl::StatusCode>(rows.Integer(6)), rows.Bytes(7)};
    job.version = rows.Integer(8);
    job.task = rows.Text(9);
    job.rows = rows.Integer(10);
    job.notes = absl::StrSplit(rows.Bytes(11), '\n', absl::SkipEmpty());
  }
  return jobs;
}

}  // namespace

uint64_t AddJob(Sql& sql, const JobRecord& job) {
  const int64_t id =
      sql.Integer("INSERT INTO jobs (model, learner, created) VALUES ($1, $2, $3) RETURNING id",
                  job.model, job.learner, job.created)
          .value_or(0);
  sql.Run("DELETE FROM jobs WHERE id <= $1 AND code IS NOT NULL", id - kJobsKept);
  return id;
}

void EndJob(Sql& sql, const JobRecord& job) {
  sql.Run(
      "UPDATE jobs SET learner = $2, code = $3, error = $4, seconds = $5, version = $6, task = $7, "
      "row_count = $8, notes = $9 WHERE id = $1",
      job.id, job.learner, job.outcome.raw_code(), job.outcome.message(), job.seconds, job.version,
      job.task, job.rows, absl::StrJoin(job.notes, "\n"));
}

absl::StatusOr<JobRecord> FindJob(Sql& sql, uint64_t id) {
  const std::vector<JobRecord> found = ReadJobs(sql, static_cast<int64_t>(id), 1);
  if (found.empty() || found[0].id != id) {
    return absl::NotFoundError(
        absl::StrCat("there is no job ", id, "; `learnctl job list` shows the recent ones"));
  }
  return found[0];
}

std::vector<JobRecord> ListJobs(Sql& sql) { return ReadJobs(sql, INT64_MAX, kJobsKept); }

void EndInterruptedJobs(Sql& sql, const absl::Status& outcome) {
  sql.Run("UPDATE jobs SET code = $1, error = $2 WHERE code IS NULL", outcome.raw_code(),
          outcome.message());
}

}  // namespace learnd
