#include "server/storage/update_log.h"

#include "server/runtime/clock.h"
#include "server/storage/blobs.h"

namespace learnd {
namespace {

absl::StatusOr<int64_t> ModelOf(Sql& sql, int64_t head) {
  const auto model =
      sql.Integer("SELECT model FROM heads WHERE id = $1 AND model IS NOT NULL", head);
  if (!model) return absl::AbortedError("its live head was replaced or deleted");
  return *model;
}

void DeleteSnapshot(Sql& sql, int64_t head, const SnapshotRecord& snapshot) {
  DiscardBlob(sql, snapshot.blob);
  sql.Run("DELETE FROM snapshots WHERE head = $1 AND position = $2", head, snapshot.position);
}

bool DeleteSomeRecords(Sql& sql, int64_t head, int64_t before) {
  constexpr int64_t kMostBytes = 8 << 20;
  std::optional<int64_t> last;
  {
    int64_t bytes = 0;
    Rows rows = sql.Query(
        "SELECT position, length(features) FROM log WHERE head = $1 AND position < $2 "
        "ORDER BY position LIMIT 2000",
        head, before);
    for (; bytes < kMostBytes && rows.Next(); bytes += rows.Integer(1)) last = rows.Integer(0);
  }
  return last && sql.Run("DELETE FROM log WHERE head = $1 AND position <= $2", head, *last) > 0;
}

bool SweepRetiredHead(Sql& sql) {
  const auto head = sql.Integer("SELECT id FROM heads WHERE model IS NULL LIMIT 1");
  if (!head) return false;
  if (DeleteSomeRecords(sql, *head, INT64_MAX)) return true;
  for (const SnapshotRecord& snapshot : ListSnapshots(sql, *head))
    DeleteSnapshot(sql, *head, snapshot);
  sql.Run("DELETE FROM heads WHERE id = $1", *head);
  return true;
}

bool SweepRecordsBeforeSnapshots(Sql& sql) {
  const auto head = sql.Integer(
      "SELECT id FROM heads WHERE (SELECT min(position) FROM log WHERE head = id) < "
      "(SELECT min(position) FROM snapshots WHERE head = id) LIMIT 1");
  return head &&
         DeleteSomeRecords(
             sql, *head,
             sql.Integer("SELECT min(position) FROM snapshots WHERE head = $1", *head).value_or(0));
}

// Dropping a head's first snapshot gives up the log between it and the second.
bool DropOldestSnapshot(Sql& sql, const Retention& retention) {
  int64_t head = 0;
  int64_t newest_time_lost = 0;
  if (Rows second = sql.Query(
          "SELECT head, created FROM snapshots AS later WHERE position > "
          "(SELECT min(position) FROM snapshots WHERE head = later.head) ORDER BY created LIMIT 1");
      second.Next()) {
    head = second.Integer(0);
    newest_time_lost = second.Integer(1);
  }
  const uint64_t bytes =
      sql.Integer(
             "SELECT sum(kept) FROM (SELECT max(log_bytes) - min(log_bytes) + sum(bytes) AS kept "
             "FROM snapshots JOIN blobs ON blobs.id = blob GROUP BY head) AS by_head")
          .value_or(0);
  const double days = static_cast<double>(UnixMicros() - newest_time_lost) / 86400e6;
  if (head == 0 || (bytes <= retention.bytes && days <= retention.days)) return false;
  const std::vector<SnapshotRecord> snapshots = ListSnapshots(sql, head);
  if (snapshots.size() > 1) DeleteSnapshot(sql, head, snapshots.back());
  return true;
}

}  // namespace

absl::StatusOr<Appended> AppendToLog(Sql& sql, int64_t head, const LogBatch& batch) {
  ASSIGN_OR_RETURN(const int64_t model, ModelOf(sql, head));
  const uint64_t position =
      sql.Integer("SELECT position FROM models WHERE id = $1", model).value_or(0);
  const ProducerRecord producer = FindProducer(sql, model, batch.producer);
  if (batch.sequence > producer.sequence + 1) {
    return absl::OutOfRangeError(absl::StrCat("producer ", Quoted(batch.producer), " sent batch ",
                                              batch.sequence, ", but its next is ",
                                              producer.sequence + 1));
  }
  if (batch.sequence <= producer.sequence) {
    Rows first = sql.Query(
        "SELECT position + row_count, checksum FROM log "
        "WHERE head = $1 AND producer = $2 AND sequence = $3",
        head, batch.producer, batch.sequence);
    if (!first.Next()) return Appended{position, true};
    if (first.Integer(1) == batch.checksum) return Appended(first.Integer(0), true);
    return absl::AlreadyExistsError(absl::StrCat(
        "producer ", Quoted(batch.producer), " has already sent a batch ", batch.sequence,
        " with other rows; its next is ", producer.sequence + 1, ", or use another producer"));
  }
  sql.Run("UPDATE models SET position = $2 WHERE id = $1", model, position + batch.rows);
  sql.Run(
      "INSERT INTO producers VALUES ($1, $2, $3, $4, $5) "
      "ON CONFLICT (model, name) DO UPDATE SET sequence = $3, row_count = $4, cursor = $5",
      model, batch.producer, batch.sequence, producer.rows + batch.rows, Binary{batch.cursor});
  sql.Run("INSERT INTO log VALUES ($1, $2, $3, $4, $5, $6, $7, $8)", head, position, batch.rows,
          batch.producer, batch.sequence, UnixMicros(), batch.checksum, Binary{batch.features});
  return Appended{position + batch.rows, false};
}

ProducerRecord FindProducer(Sql& sql, int64_t model, const std::string& name) {
  Rows row =
      sql.Query("SELECT sequence, row_count, cursor FROM producers WHERE model = $1 AND name = $2",
                model, name);
  return row.Next() ? ProducerRecord(row.Integer(0), row.Integer(1), row.Text(2))
                    : ProducerRecord();
}

absl::Status ReadLogRecord(Sql& sql, int64_t head, uint64_t position,
                           absl::FunctionRef<absl::Status(absl::string_view, uint64_t)> visit) {
  Rows record =
      sql.Query("SELECT checksum, features, row_count FROM log WHERE head = $1 AND position = $2",
                head, position);
  if (!record.Next() || record.Integer(0) != Checksum(record.Bytes(1))) {
    return absl::DataLossError(
        absl::StrCat("the log record at position ", position, " is absent or damaged"));
  }
  return visit(record.Bytes(1), record.Integer(2));
}

absl::Status AddSnapshot(Sql& sql, int64_t head, const SnapshotRecord& snapshot,
                         uint64_t min_log_bytes) {
  RETURN_IF_ERROR(ModelOf(sql, head).status());
  const std::vector<SnapshotRecord> earlier = ListSnapshots(sql, head);
  if (earlier.size() > 1 && (earlier[0].position == snapshot.position ||
                             earlier[0].log_bytes - earlier[1].log_bytes < min_log_bytes)) {
    DeleteSnapshot(sql, head, earlier[0]);
  }
  sql.Run("INSERT INTO snapshots VALUES ($1, $2, $3, $4, $5, $6)", head, snapshot.position,
          snapshot.blob, snapshot.rows_learned, snapshot.log_bytes, UnixMicros());
  return absl::OkStatus();
}

std::vector<SnapshotRecord> ListSnapshots(Sql& sql, int64_t head) {
  std::vector<SnapshotRecord> snapshots;
  Rows rows = sql.Query(
      "SELECT position, blob, rows_learned, log_bytes FROM snapshots WHERE head = $1 "
      "ORDER BY position DESC",
      head);
  while (rows.Next()) {
    snapshots.emplace_back(rows.Integer(0), rows.Integer(1), rows.Integer(2), rows.Integer(3));
  }
  return snapshots;
}

bool SweepLog(Sql& sql, const Retention& retention) {
  return SweepRetiredHead(sql) || SweepRecordsBeforeSnapshots(sql) ||
         DropOldestSnapshot(sql, retention);
}

}  // namespace learnd
