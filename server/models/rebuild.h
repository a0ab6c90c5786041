#pragma once

#include "server/models/live_model.h"
#include "server/storage/rollbacks.h"

// Making, aside, the state that a live head would have had without some of its log.

namespace learnd {

// What the store has of a live head, at one moment.
struct KeptLog {
  // FAILED_PRECONDITION if the model has no live head.
  static absl::StatusOr<KeptLog> Read(Sql& sql, const std::string& name);

  ModelRecord model;
  std::vector<SnapshotRecord> snapshots;
  Rollbacks rollbacks;
  // How far back it can be rebuilt.
  uint64_t earliest = 0;
  int64_t earliest_time = 0;

  bool whole() const { return earliest == model.head->first_position; }
  // The epoch that was in force at `position`.
  uint64_t EpochAt(uint64_t position) const;
  absl::Status TooOldError() const;
};

class Rebuild {
 public:
  using Cancelled = absl::FunctionRef<bool()>;

  // Replays the log up to `log.model.position` without the rows that `wanted` leaves out, from the
  // latest snapshot that has all the others so far and none of those. `log` must outlive it.
  static absl::StatusOr<Rebuild> Run(const ModelEnvironment& environment, const KeptLog& log,
                                     const RollbackRecord& wanted, Cancelled cancelled);
  // Goes on through what has been logged meanwhile, so that little is left for the live head.
  absl::Status CatchUp(Cancelled cancelled);

  const TrainedModel& trained() const { return trained_; }
  // All but its blob and epoch.
  const SnapshotRecord& snapshot() const { return snapshot_; }
  // The rows that only `wanted.left_out` took out, and the position of the first.
  uint64_t rows_left_out() const { return rows_left_out_; }
  uint64_t first_left_out() const { return first_left_out_; }

 private:
  Rebuild(const ModelEnvironment& environment, const KeptLog& log)
      : environment_(&environment), log_(&log) {}

  absl::Status Start(const RollbackRecord& wanted);
  absl::Status ReplayUpTo(uint64_t end, Cancelled cancelled);
  absl::Status Step(Sql& sql, uint64_t end);
  absl::Status Learn(const LogRecord& record);

  const ModelEnvironment* environment_;
  const KeptLog* log_;
  std::vector<RowChoice> left_out_;  // The wanted one is last.
  TrainedModel trained_;
  SnapshotRecord snapshot_;
  uint64_t rows_left_out_ = 0;
  uint64_t first_left_out_ = 0;
};

}  // namespace learnd
