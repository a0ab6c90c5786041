#include "server/models/rebuild.h"

#include "absl/time/time.h"
#include "core/data/mail_rows.h"
#include "core/math/kernels/cpu_level.h"

namespace learnd {
namespace {

// `epoch` and those whose rows it also leaves out.
std::set<uint64_t> Ancestry(const Rollbacks& rollbacks, uint64_t epoch) {
  std::set<uint64_t> epochs;
  while (rollbacks.contains(epoch) && epochs.insert(epoch).second)
    epoch = rollbacks.at(epoch).parent;
  return epochs;
}

// Before this position, `epoch` and `wanted` leave out the same rows.
uint64_t FirstDifference(const Rollbacks& rollbacks, uint64_t epoch, const RollbackRecord& wanted) {
  const auto start = [](const RowChoice& rows) {
    return rows.from < rows.to ? rows.from : UINT64_MAX;
  };
  std::vector<uint64_t> unshared;
  std::ranges::set_symmetric_difference(
      Ancestry(rollbacks, epoch), Ancestry(rollbacks, wanted.parent), std::back_inserter(unshared));
  uint64_t first = start(wanted.left_out);
  for (const uint64_t other : unshared)
    first = std::min(first, start(rollbacks.at(other).left_out));
  return first;
}

}  // namespace

absl::StatusOr<KeptLog> KeptLog::Read(Sql& sql, const std::string& name) {
  KeptLog log;
  ASSIGN_OR_RETURN(log.model, FindModel(sql, name));
  if (log.model.head) log.snapshots = ListSnapshots(sql, log.model.head->id);
  if (log.snapshots.empty()) return absl::FailedPreconditionError("it has no live head");
  log.rollbacks = ListRollbacks(sql, log.model.head->id);
  const SnapshotRecord& first =
      *std::ranges::min_element(log.snapshots, {}, &SnapshotRecord::position);
  log.earliest = first.position;
  log.earliest_time =
      std::min(first.created, TimeAt(sql, log.model.head->id, first.position).value_or(INT64_MAX));
  return log;
}

uint64_t KeptLog::EpochAt(uint64_t position) const {
  const auto later = rollbacks.upper_bound(position);
  return later == rollbacks.begin() ? 0 : std::prev(later)->first;
}

absl::Status KeptLog::TooOldError() const {
  return absl::OutOfRangeError(
      absl::StrCat("that reaches back further than its log is kept; the earliest position is ",
                   earliest, ", at ",
                   absl::FormatTime("%Y-%m-%dT%H:%M:%SZ", absl::FromUnixMicros(earliest_time),
                                    absl::UTCTimeZone())));
}

absl::StatusOr<Rebuild> Rebuild::Run(const ModelEnvironment& environment, const KeptLog& log,
                                     const RollbackRecord& wanted, Cancelled cancelled) {
  Rebuild rebuild(environment, log);
  for (const uint64_t epoch : Ancestry(log.rollbacks, wanted.parent))
    rebuild.left_out_.push_back(log.rollbacks.at(epoch).left_out);
  const RowChoice& rows = rebuild.left_out_.emplace_back(wanted.left_out);
  RETURN_IF_ERROR(rebuild.Start(wanted));
  if (!rows.user.empty() && !rebuild.trained_.model->signature().roles.contains(kUserRole))
    return absl::FailedPreconditionError("its rows name no user");
  RETURN_IF_ERROR(rebuild.ReplayUpTo(log.model.position, cancelled));
  if (rows.takes_all()) {
    rebuild.rows_left_out_ = rows.to - rows.from;
    rebuild.first_left_out_ = rows.from;
  }
  return rebuild;
}

absl::Status Rebuild::Start(const RollbackRecord& wanted) {
  std::vector<SnapshotRecord> usable = log_->snapshots;
  std::erase_if(usable, [&](const SnapshotRecord& snapshot) {
    return snapshot.position > FirstDifference(log_->rollbacks, snapshot.epoch, wanted);
  });
  std::ranges::sort(usable, std::greater(), &SnapshotRecord::position);
  absl::StatusOr<TrainedModel> trained = log_->TooOldError();
  for (size_t i = 0; i < usable.size() && (i == 0 || absl::IsDataLoss(trained.status())); ++i) {
    snapshot_ = usable[i];
    trained = ReadStoredModel(*environment_, snapshot_.blob);
  }
  ASSIGN_OR_RETURN(trained_, std::move(trained));
  snapshot_.cpu_level = kernels::CpuLevel();
  return absl::OkStatus();
}

absl::Status Rebuild::CatchUp(Cancelled cancelled) {
  constexpr int kRounds = 3;
  const int64_t head = log_->model.head->id;
  Database& database = environment_->database;
  for (int round = 0; round < kRounds; ++round) {
    ASSIGN_OR_RETURN(auto ends,
                     database.ReadValue([&](Sql& sql) { return FindLogEnds(sql, {head}, ""); }));
    RETURN_IF_ERROR(ReplayUpTo(ends[head].position, cancelled));
  }
  const SnapshotRecord& latest = log_->snapshots.front();
  ASSIGN_OR_RETURN(snapshot_.log_bytes, database.ReadValue([&](Sql& sql) {
    return latest.log_bytes + LogBytes(sql, head, latest.position, snapshot_.position);
  }));
  return absl::OkStatus();
}

absl::Status Rebuild::ReplayUpTo(uint64_t end, Cancelled cancelled) {
  while (snapshot_.position < end) {
    if (cancelled()) return absl::CancelledError("the call was cancelled");
    RETURN_IF_ERROR(environment_->database.Read([&](Sql& sql) { return Step(sql, end); }));
  }
  return absl::OkStatus();
}

// Records that are left out whole are not read, so they may be damaged.
absl::Status Rebuild::Step(Sql& sql, uint64_t end) {
  const int64_t head = log_->model.head->id;
  uint64_t& position = snapshot_.position;
  uint64_t stop = end;
  for (const RowChoice& rows : left_out_) {
    if (!rows.takes_all() || rows.to <= position || rows.from == rows.to) continue;
    stop = std::min(stop, std::max(rows.from, position + 1));
    if (rows.from > position) continue;
    const uint64_t next = rows.to == end ? end : RecordStart(sql, head, rows.to);
    if (next <= position) continue;
    position = next;
    return absl::OkStatus();
  }
  return ReadLog(sql, head, position, stop, [&](const LogRecord& record) {
    position = record.position + record.rows;
    return record.is_rollback() ? absl::OkStatus() : Learn(record);
  });
}

absl::Status Rebuild::Learn(const LogRecord& record) {
  ASSIGN_OR_RETURN(const Table features, FeaturesOf(record));
  const Column* users = features.Find(kUserRole);
  std::vector<bool> skipped(record.rows);
  for (const RowChoice& rows : left_out_) {
    if (!rows.producer.empty() && rows.producer != record.producer) continue;
    const uint64_t end = std::min(rows.to, record.position + record.rows);
    for (uint64_t position = std::max(rows.from, record.position); position < end; ++position) {
      const size_t row = position - record.position;
      if (skipped[row] ||
          (!rows.user.empty() && (users == nullptr || users->text(row) != rows.user)))
        continue;
      skipped[row] = true;
      if (&rows == &left_out_.back() && rows_left_out_++ == 0) first_left_out_ = position;
    }
  }
  for (auto begin = skipped.begin();
       (begin = std::find(begin, skipped.end(), false)) != skipped.end();) {
    const auto end = std::find(begin, skipped.end(), true);
    const Table run = features.Slice(begin - skipped.begin(), end - skipped.begin());
    ASSIGN_OR_RETURN(const UpdateResult result, trained_.model->online()->Update(run));
    snapshot_.rows_learned += CountLearned(run.rows(), result);
    begin = end;
  }
  return absl::OkStatus();
}

}  // namespace learnd
