#pragma once

#include <functional>
#include <map>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "server/storage/kept_predictions.h"

// Each live head's log of updates, and the snapshots whose tail it is. A position is a count of
// logged rows, so it does not depend on how they were batched. A rollback takes one position too,
// and begins an epoch, which is named by the position after it. The first epoch is 0.

namespace learnd {

struct LogBatch {
  std::string producer;
  uint64_t sequence = 0;
  std::string cursor;
  uint64_t rows = 0;
  std::string features;
  int64_t checksum = 0;  // Of `features`.
  std::string actor;
  uint64_t rows_left_out = 0;  // Sent, but not for the log.
  // If set, runs just before a new batch is appended. It changes nothing if it fails.
  std::function<absl::Status(Sql&)> also;
};

struct Appended {
  uint64_t end = 0;  // The position after the batch.
  bool duplicate = false;
};

struct ProducerRecord {
  uint64_t sequence = 0;  // Of its last batch.
  uint64_t rows = 0;
  std::string cursor;
  std::string actor;            // Who sent its last batch.
  uint64_t first_position = 0;  // Before its first batch.
  uint64_t last_position = 0;   // After its last.
  int64_t updated = 0;
};
// All zero for a producer that has sent nothing.
ProducerRecord FindProducer(Sql& sql, int64_t model, const std::string& name);
// With their names, the latest to have sent first.
std::vector<std::pair<std::string, ProducerRecord>> ListProducers(Sql& sql, int64_t model,
                                                                  int most);
// As LogAppender::Append, for a batch with no rows for the log. The model need have no head.
absl::StatusOr<Appended> CountBatch(Sql& sql, int64_t model, const LogBatch& batch);

// Appends batches to the log of one head within a transaction, reading and writing the positions
// once for them all.
class LogAppender {
 public:
  LogAppender(Sql& sql, int64_t head);
  // Writes the positions.
  ~LogAppender();

  // A batch that its producer has already sent appends nothing and returns its first position, so
  // a retry is safe. A gap in the sequence numbers is OUT_OF_RANGE, and a number reused for other
  // content ALREADY_EXISTS. A retry of a batch that is no longer in the log cannot be compared: it
  // is a duplicate, at the current position. ABORTED if the head is closed or retired. A batch
  // that fails changes nothing.
  absl::StatusOr<Appended> Append(const LogBatch& batch);
  // Returns the new epoch.
  absl::StatusOr<uint64_t> AppendRollback();

 private:
  Sql& sql_;
  const int64_t head_;
  absl::Status refusal_;
  int64_t model_ = 0;
  uint64_t first_position_ = 0;
  uint64_t position_ = 0;
  std::map<std::string, ProducerRecord> advanced_;
};

struct LogRecord {
  uint64_t position = 0;  // Before it.
  uint64_t rows = 0;
  absl::string_view producer;
  absl::string_view features;

  bool is_rollback() const { return producer.empty(); }
};

// Calls `visit` with each record from `begin`, for a few
// megabytes or until `end`. DATA_LOSS if one is absent or damaged, OUT_OF_RANGE if the log is no
// longer kept from `begin`, and ABORTED if it went with its retired head.
absl::Status ReadLog(Sql& sql, int64_t head, uint64_t begin, uint64_t end,
                     absl::FunctionRef<absl::Status(const LogRecord&)> visit);
// The position of the last record that starts at or before `position`, or else 0.
uint64_t RecordStart(Sql& sql, int64_t head, uint64_t position);
// Of the records from `begin` to `end`.
uint64_t LogBytes(Sql& sql, int64_t head, uint64_t begin, uint64_t end);
// When the first record from `position` on was logged.
std::optional<int64_t> TimeAt(Sql& sql, int64_t head, uint64_t position);
// The position of the first record from `begin` to `end` that was logged after `time`, or `end`.
uint64_t PositionAt(Sql& sql, int64_t head, uint64_t begin, uint64_t end, int64_t time);

struct LogEnd {
  uint64_t position = 0;
  // The position of the latest snapshot if a CPU of another level computed it, or else 0.
  uint64_t foreign_snapshot = 0;
};
// For those of `heads` that are not retired.
std::map<int64_t, LogEnd> FindLogEnds(Sql& sql, const std::vector<int64_t>& heads,
                                      absl::string_view cpu_level);

struct SnapshotRecord {
  uint64_t position = 0;
  int64_t blob = 0;
  uint64_t rows_learned = 0;
  uint64_t log_bytes = 0;  // Logged by the head up to `position`.
  std::string cpu_level;
  // It may be above `position`: a rollback's state is stored before the log that it then follows.
  uint64_t epoch = 0;
  int64_t created = 0;

  std::pair<uint64_t, uint64_t> order() const { return {epoch, position}; }
};

// Snapshots that are closer than both of these are too close to keep.
struct SnapshotSpacing {
  uint64_t log_bytes = 0;
  double seconds = 1e18;
};

// So that one server takes a periodic snapshot and not all. Notes that one is begun at `log_bytes`
// of the log, unless one has been begun after `last_known`: then returns where.
std::optional<uint64_t> BeginSnapshot(Sql& sql, int64_t head, uint64_t last_known,
                                      uint64_t log_bytes);

// Of the two before it, drops the later if they are too close, so that
// frequent restarts do not pile up snapshots. ABORTED if the head has been retired or has a later
// snapshot.
absl::Status AddSnapshot(Sql& sql, int64_t head, const SnapshotRecord& snapshot,
                         const SnapshotSpacing& spacing);
// Latest first.
std::vector<SnapshotRecord> ListSnapshots(Sql& sql, int64_t head);

// How much log to keep before each head's latest snapshot, over the whole store.
struct Retention {
  double days = 30;
  uint64_t bytes = 10'000'000'000;
  double least_seconds = 0;  // Overrides both, to give other servers time to read the log.
  PredictionRetention predictions;
};

// Deletes a little of what retired heads left behind or `retention` no longer covers. What stays
// of a head is always a snapshot and all later log. False if there was nothing to do.
bool SweepLog(Sql& sql, const Retention& retention);

}  // namespace learnd
