#pragma once

#include <algorithm>
#include <atomic>
#include <deque>
#include <functional>
#include <memory>
#include <mutex>
#include <set>

#include "server/models/crash_record.h"
#include "server/models/lineage.h"
#include "server/models/served_model.h"
#include "server/models/writer_first_mutex.h"
#include "server/runtime/clock.h"
#include "server/runtime/thread_pool.h"
#include "server/storage/database.h"
#include "server/storage/model_records.h"
#include "server/storage/update_log.h"

namespace learnd {

// What loaded models share. It outlives them.
struct ModelEnvironment {
  const Catalog& catalog;
  Database& database;
  const CrashRecord& crashes;
  ThreadPool& learning;    // Applies updates.
  ThreadPool& background;  // Writes snapshots and frees models.
  // A head is snapshotted after this much log, or after eight times its own size if that is more;
  // and after this long.
  SnapshotSpacing snapshots;
  bool monitoring = true;
  // Set when some head's Collapse() has something to say.
  mutable std::atomic<bool> collapse_noticed = false;
  // Set when there may be log to delete.
  mutable std::atomic<bool> snapshot_stored = false;
};

// DATA_LOSS if the snapshot is damaged.
absl::StatusOr<TrainedModel> ReadStoredModel(const ModelEnvironment& environment, int64_t blob);
// The features of a record that is not a rollback's.
absl::StatusOr<Table> FeaturesOf(const LogRecord& record);
// How many of `rows` changed the model.
size_t CountLearned(size_t rows, const UpdateResult& result);

struct UpdateOutcome {
  uint64_t position = 0;  // After the batch.
  bool duplicate = false;
  std::vector<RefusedRow> refused;
  std::vector<Feedback> feedback;  // As in UpdateResult.

  // Of a batch of `rows`, those that the model had already.
  size_t CountDuplicates(size_t rows) const {
    return duplicate ? rows : std::ranges::count_if(feedback, &Feedback::redundant);
  }
};

// One caller's series of updates to a live head.
struct UpdateStream {
  // Given every row that is learned. Use it only inside the callback of LiveModel::Update.
  std::unique_ptr<Scorer> scorer;
  // Once a batch has failed, none of those behind it is logged.
  std::atomic<bool> failed = false;
};

// A live head: its latest snapshot with the later log applied. Readers see the state after some
// whole number of logged rows. Thread-safe.
class LiveModel final : public ServedModel, public std::enable_shared_from_this<LiveModel> {
 public:
  using Done = std::function<void(absl::StatusOr<UpdateOutcome>)>;

  // Loads the newest snapshot that is sound and replays the log after it. If that fails, or has
  // crashed three times, the head is quarantined: it serves the snapshot and refuses updates.
  // ABORTED or NOT_FOUND if the store changed meanwhile.
  static absl::StatusOr<std::unique_ptr<LiveModel>> Load(const ModelEnvironment& environment,
                                                         const ModelRecord& record);

  void Read(Reader read) const override;
  std::string Export(ModelState& state) const override;
  std::string Export(ModelState& state, uint64_t& rows_learned) const;

  std::shared_ptr<const ServedModel> StandIn() const override;

  // Extracts the features of `rows` on the calling thread, into `batch`. Then logs them, learns
  // them and calls `done` on another thread. Calls to `done` are in order, one at a time. An error
  // that is returned means that nothing was started and `done` will not be called.
  absl::Status Update(LogBatch batch, const Table& rows, std::shared_ptr<UpdateStream> stream,
                      Done done);

  // Returns once every batch given to Update so far has failed or been learned.
  void Settle();
  // Returns once the log has been learned up to `position`, whichever server wrote it.
  absl::Status CatchUp(uint64_t position);
  // The same without waiting. `since_read` was started just before `end` was read.
  void Follow(const LogEnd& end, Stopwatch since_read);
  // Stores the current state, unless a snapshot already holds it.
  absl::Status Snapshot();
  // Starts one if it has been too long, so that an old log can go even if little is added.
  void SnapshotIfOld();

  // How far behind the log it is, going by what Follow was told.
  struct Lag {
    uint64_t rows = 0;
    double seconds = 0;  // It has learned all that was logged this long ago.
  };
  Lag lag();

  int64_t head_id() const { return record_.head->id; }
  uint64_t rows_learned() const { return rows_learned_; }
  // OK, or why updates are refused.
  absl::Status Health() const;
  // For a version that is frozen from it at `position`.
  Lineage LineageAt(uint64_t position) const;

  GuardRecord guard() const;
  // `stand_in` is the version that `guard` names, if any.
  void SetGuard(const GuardRecord& guard, std::shared_ptr<const ServedModel> stand_in);
  // The rise in loss on which the guard should act, if any.
  std::optional<LossRise> Collapse() const;

 private:
  struct Pending;
  using Group = std::vector<std::shared_ptr<Pending>>;

  LiveModel(const ModelEnvironment& environment, const ModelRecord& record,
            const SnapshotRecord& snapshot, TrainedModel trained);
  static absl::StatusOr<std::unique_ptr<LiveModel>> FromSnapshot(
      const ModelEnvironment& environment, const ModelRecord& record);

  void Enqueue(std::shared_ptr<Pending> pending);
  void Log(Sql& sql, const std::shared_ptr<Group>& group);
  void Committed(const std::shared_ptr<Group>& group, const absl::Status& status);
  void ApplyCommitted();
  absl::StatusOr<UpdateOutcome> Apply(const Pending& pending);
  void FollowLatest();
  void SnapshotIfFirst(uint64_t last_known, uint64_t log_bytes);
  // These need `apply_mutex_`.
  absl::Status ReplayUpTo(uint64_t position);
  absl::Status Advance(uint64_t position);
  absl::Status AdvanceToOwnBatches(uint64_t position);
  absl::Status AdoptSnapshot(bool may_skip);
  absl::StatusOr<UpdateOutcome> Learn(const Table& features, size_t bytes, Scorer* scorer);
  OnlineModel& online() { return *trained_.model->online(); }
  void Quarantine(const absl::Status& cause);

  const ModelEnvironment& environment_;
  const ModelRecord record_;
  std::atomic<uint64_t> rows_learned_;

  // Shared while features are extracted, and held while the model is exchanged for another.
  WriterFirstMutex exchange_mutex_;

  // Held while the model and `state_.position` change, for a slice of rows at a time.
  mutable WriterFirstMutex state_mutex_;

  // Held for a whole record, so its holder sees the model between records, and readers go on.
  mutable std::mutex apply_mutex_;
  std::atomic<uint64_t> epoch_;
  uint64_t log_bytes_;
  uint64_t records_since_snapshot_ = 0;
  uint64_t log_bytes_at_snapshot_;
  bool snapshot_posted_ = false;
  size_t slice_rows_ = 16;

  std::mutex snapshot_mutex_;  // Taken before `apply_mutex_`.
  // Of the latest snapshot that this copy was made from or has stored.
  std::atomic<uint64_t> snapshot_position_;
  std::atomic<int64_t> snapshot_time_;
  uint64_t damaged_snapshot_ = 0;  // The position of one that should be written again.

  mutable std::mutex mutex_;        // For the rest; taken last.
  std::shared_ptr<Group> waiting_;  // Batches may join it until the writing thread takes it up.
  std::deque<std::shared_ptr<Pending>> committed_;
  bool applying_ = false;
  // Where the batches start that were logged through this object and have yet to be applied.
  std::multiset<uint64_t> own_batches_;
  bool following_ = false;
  LogEnd latest_end_;
  std::deque<std::pair<uint64_t, Stopwatch>> ends_ahead_;
  Stopwatch since_current_;
  absl::Status quarantine_;
  GuardRecord guard_;
  std::shared_ptr<const ServedModel> stand_in_;
  std::atomic<bool> has_stand_in_ = false;  // Spares Predict the lock.
};

}  // namespace learnd
