#pragma once

#include <map>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "server/storage/sql.h"

// Each live head's log of updates, and the snapshots whose tail it is. A position is a count of
// logged rows, so it does not depend on how they were batched.

namespace learnd {

struct LogBatch {
  std::string producer;
  uint64_t sequence = 0;
  std::string cursor;
  uint64_t rows = 0;  // At least 1.
  std::string features;
  int64_t checksum = 0;  // Of `features`.
};

struct Appended {
  uint64_t end = 0;  // The position after the batch.
  bool duplicate = false;
};

struct ProducerRecord {
  uint64_t sequence = 0;  // Of its last batch.
  uint64_t rows = 0;
  std::string cursor;
};
// All zero for a producer that has sent nothing.
ProducerRecord FindProducer(Sql& sql, int64_t model, const std::string& name);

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

 private:
  Sql& sql_;
  const int64_t head_;
  absl::Status refusal_;
  int64_t model_ = 0;
  uint64_t position_ = 0;
  std::map<std::string, ProducerRecord> advanced_;
};

// Calls `visit` with the features and the row count of each record from `begin`, for a few
// megabytes or until `end`. DATA_LOSS if one is absent or damaged, OUT_OF_RANGE if the log is no
// longer kept from `begin`, and ABORTED if it went with its retired head.
absl::Status ReadLog(Sql& sql, int64_t head, uint64_t begin, uint64_t end,
                     absl::FunctionRef<absl::Status(absl::string_view, uint64_t)> visit);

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
};

// So that one server takes a periodic snapshot and not all. Notes that one is begun at `log_bytes`
// of the log, unless one has been begun after `last_known`: then returns where.
std::optional<uint64_t> BeginSnapshot(Sql& sql, int64_t head, uint64_t last_known,
                                      uint64_t log_bytes);

// Of the two before it, drops the later if they are less than `min_log_bytes` apart, so that
// frequent restarts do not pile up snapshots. ABORTED if the head has been retired or has a later
// snapshot.
absl::Status AddSnapshot(Sql& sql, int64_t head, const SnapshotRecord& snapshot,
                         uint64_t min_log_bytes);
// Newest first.
std::vector<SnapshotRecord> ListSnapshots(Sql& sql, int64_t head);

// How much log to keep before each head's latest snapshot, over the whole store.
struct Retention {
  double days = 30;
  uint64_t bytes = 10'000'000'000;
  double least_seconds = 0;  // Overrides both, to give other servers time to read the log.
};

// Deletes a little of what retired heads left behind or `retention` no longer covers. What stays
// of a head is always a snapshot and all later log. False if there was nothing to do.
bool SweepLog(Sql& sql, const Retention& retention);

}  // namespace learnd
