#pragma once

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

// Appends `batch` to the log of `head`. A batch that this producer has already sent appends
// nothing and returns its first position, so a retry is safe. A gap in the sequence numbers is
// OUT_OF_RANGE, and a number reused for other content ALREADY_EXISTS. A retry of a batch that is
// no longer in the log cannot be compared: it is a duplicate, at the current position.
// ABORTED if the head has been retired.
absl::StatusOr<Appended> AppendToLog(Sql& sql, int64_t head, const LogBatch& batch);

struct ProducerRecord {
  uint64_t sequence = 0;  // Of its last batch.
  uint64_t rows = 0;
  std::string cursor;
};
// All zero for a producer that has sent nothing.
ProducerRecord FindProducer(Sql& sql, int64_t model, const std::string& name);

// Calls `visit` with the features and the row count of the record that starts at `position`.
// DATA_LOSS if it is absent or damaged.
absl::Status ReadLogRecord(Sql& sql, int64_t head, uint64_t position,
                           absl::FunctionRef<absl::Status(absl::string_view, uint64_t)> visit);

struct SnapshotRecord {
  uint64_t position = 0;
  int64_t blob = 0;
  uint64_t rows_learned = 0;
  uint64_t log_bytes = 0;  // Logged by the head up to `position`.
};

// Of the two before it, drops the later if they are less than `min_log_bytes` apart, so that
// frequent restarts do not pile up snapshots. ABORTED if the head has been retired.
absl::Status AddSnapshot(Sql& sql, int64_t head, const SnapshotRecord& snapshot,
                         uint64_t min_log_bytes);
// Newest first.
std::vector<SnapshotRecord> ListSnapshots(Sql& sql, int64_t head);

// How much log to keep before each head's latest snapshot, over the whole store.
struct Retention {
  double days = 30;
  uint64_t bytes = 10'000'000'000;
};

// Deletes a little of what retired heads left behind or `retention` no longer covers. What stays
// of a head is always a snapshot and all later log. False if there was nothing to do.
bool SweepLog(Sql& sql, const Retention& retention);

}  // namespace learnd
