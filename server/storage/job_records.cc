#include "server/storage/job_records.h"

#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "server/storage/blobs.h"
#include "server/storage/trial_records.h"

namespace learnd {
namespace {

// `findings` is that column's name, or NULL.
template <class... Arguments>
std::vector<JobRecord> ReadJobs(Sql& sql, absl::string_view findings, absl::string_view which,
                                const Arguments&... arguments) {
  std::vector<JobRecord> jobs;
  Rows rows = sql.Query(
      absl::StrCat("SELECT id, model, learner, created, seconds, code, error, version, task, "
                   "row_count, notes, stage, fraction, attempt, interruptions, "
                   "(SELECT server FROM servers WHERE servers.id = server), actor, ",
                   findings, " FROM jobs ", which),
      arguments...);
  while (rows.Next()) {
    JobRecord& job =
        jobs.emplace_back(rows.Integer(0), rows.Text(1), rows.Text(2), rows.Integer(3));
    job.seconds = rows.Real(4);
    job.outcome = {static_cast<absl::StatusCode>(rows.Integer(5)), rows.Bytes(6)};
    job.version = rows.Integer(7);
    job.task = rows.Text(8);
    job.rows = rows.Integer(9);
    job.notes = absl::StrSplit(rows.Bytes(10), '\n', absl::SkipEmpty());
    job.attempt = static_cast<int>(rows.Integer(13));
    job.interruptions = static_cast<int>(rows.Integer(14));
    job.server = rows.Integer(15);
    job.actor = rows.Text(16);
    job.findings = rows.Text(17);
    if (!rows.IsNull(5)) {
      job.phase = JobRecord::Phase::kEnded;
    } else if (job.server != 0) {
      job.phase = JobRecord::Phase::kRunning;
      job.stage = rows.Text(11);
      job.fraction = rows.Real(12);
    }
  }
  return jobs;
}

}  // namespace

absl::Status ServerStoppedError() {
  return absl::UnavailableError("the server stopped before the job ended; train again");
}

uint64_t AddJob(Sql& sql, const JobRecord& job, const StoredRequest& request) {
  if (request.blob != 0) KeepBlob(sql, request.blob);
  const int64_t id =
      sql.Integer(
             "INSERT INTO jobs (model, learner, created, request, blob, actor) "
             "VALUES ($1, $2, $3, $4, $5, $6) RETURNING id",
             job.model, job.learner, job.created, Binary{request.bytes}, request.blob, job.actor)
          .value_or(0);
  sql.Run("DELETE FROM jobs WHERE id <= $1 AND code IS NOT NULL", id - kJobsKept);
  return id;
}

std::optional<std::string> ClaimJob(Sql& sql, JobRecord& job, int64_t server) {
  Rows claimed = sql.Query(
      "UPDATE jobs SET server = $3, attempt = attempt + 1, stage = NULL, fraction = NULL, "
      "interruptions = interruptions + CASE WHEN server IS NULL THEN 0 ELSE 1 END "
      "WHERE id = $1 AND attempt = $2 AND code IS NULL RETURNING request, interruptions",
      job.id, job.attempt, server);
  if (!claimed.Next()) return std::nullopt;
  job = {.id = job.id,
         .model = job.model,
         .learner = job.learner,
         .created = job.created,
         .actor = job.actor,
         .server = server,
         .attempt = job.attempt + 1,
         .interruptions = static_cast<int>(claimed.Integer(1))};
  return claimed.Text(0);
}

void StoreProgress(Sql& sql, const JobRecord& job) {
  sql.Run(
      "UPDATE jobs SET learner = $3, stage = $4, fraction = $5, seconds = $6 "
      "WHERE id = $1 AND attempt = $2 AND code IS NULL",
      job.id, job.attempt, job.learner, job.stage, job.fraction, job.seconds);
}

void ReleaseJob(Sql& sql, const JobRecord& job) {
  sql.Run("UPDATE jobs SET server = NULL WHERE id = $1 AND attempt = $2 AND code IS NULL", job.id,
          job.attempt);
}

bool EndJob(Sql& sql, const JobRecord& job) {
  const std::optional<int64_t> blob = sql.Integer(
      "UPDATE jobs SET learner = $3, code = $4, error = $5, seconds = $6, version = $7, task = $8, "
      "row_count = $9, notes = $10, findings = $11, request = NULL "
      "WHERE id = $1 AND attempt = $2 AND code IS NULL RETURNING blob",
      job.id, job.attempt, job.learner, job.outcome.raw_code(), job.outcome.message(), job.seconds,
      job.version, job.task, job.rows, absl::StrJoin(job.notes, "\n"), job.findings);
  if (blob) WithdrawTrials(sql, job.id);
  if (blob > 0) DiscardBlob(sql, *blob);
  return blob.has_value();
}

void EndOpenJobs(Sql& sql, const absl::Status& outcome) {
  for (JobRecord& job : ListOpenJobs(sql)) {
    job.outcome = outcome;
    EndJob(sql, job);
  }
}

absl::StatusOr<JobRecord> FindJob(Sql& sql, uint64_t id) {
  const std::vector<JobRecord> found = ReadJobs(sql, "findings", "WHERE id = $1", id);
  if (!found.empty()) return found[0];
  return absl::NotFoundError(
      absl::StrCat("there is no job ", id, "; `learnctl job list` shows the recent ones"));
}

std::vector<JobRecord> ListJobs(Sql& sql) {
  return ReadJobs(sql, "NULL", "ORDER BY id DESC LIMIT $1", kJobsKept);
}

std::vector<JobRecord> ListOpenJobs(Sql& sql) {
  return ReadJobs(sql, "NULL", "WHERE code IS NULL ORDER BY id");
}

}  // namespace learnd
