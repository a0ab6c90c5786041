#include "server/storage/update_log.h"

#include "server/runtime/clock.h"
#include "server/storage/blobs.h"

namespace learnd {
namespace {

constexpr int64_t kUsualBytes = 4 << 20;

absl::Status RetiredError() { return absl::AbortedError("its live head was replaced or deleted"); }

bool IsRetired(Sql& sql, int64_t head) {
  return !sql.Integer("SELECT model FROM heads WHERE id = $1", head);
}

// The position of the last record in `most_bytes` from `begin`, if any starts before `end`.
std::optional<int64_t> LastOfSomeRecords(Sql& sql, int64_t head, uint64_t begin, uint64_t end,
                                         int64_t most_bytes = kUsualBytes) {
  std::optional<int64_t> last;
  Rows rows = sql.Query(
      "SELECT position, length(features) FROM log WHERE head = $1 AND position >= $2 "
      "AND position < $3 ORDER BY position LIMIT 500",
      head, begin, end);
  for (int64_t bytes = 0; bytes < most_bytes && rows.Next(); bytes += rows.Integer(1))
    last = rows.Integer(0);
  return last;
}

uint64_t FirstSnapshotPosition(Sql& sql, int64_t head) {
  return sql.Integer("SELECT min(position) FROM snapshots WHERE head = $1", head).value_or(0);
}

void DeleteSnapshot(Sql& sql, int64_t head, const SnapshotRecord& snapshot) {
  DiscardBlob(sql, snapshot.blob);
  sql.Run("DELETE FROM snapshots WHERE head = $1 AND epoch = $2 AND position = $3", head,
          snapshot.epoch, snapshot.position);
}

bool DeleteSomeRecords(Sql& sql, int64_t head, uint64_t before, int64_t most_bytes = kUsualBytes) {
  const std::optional<int64_t> last = LastOfSomeRecords(sql, head, 0, before, most_bytes);
  if (last) sql.Run("DELETE FROM log WHERE head = $1 AND position <= $2", head, *last);
  return last.has_value();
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
  if (!head) return false;
  // The further it is behind, the more of each commit it takes, so that no stream outruns it.
  const uint64_t before = FirstSnapshotPosition(sql, *head);
  const int64_t backlog =
      sql.Integer(
             "SELECT ($2 - position) / row_count * length(features) FROM log WHERE head = $1 "
             "ORDER BY position LIMIT 1",
             *head, before)
          .value_or(0);
  return DeleteSomeRecords(sql, *head, before,
                           std::clamp(backlog / 8, kUsualBytes, 32 * kUsualBytes));
}

// Dropping a head's first snapshot gives up the log between it and the second.
bool DropOldestSnapshot(Sql& sql, const Retention& retention) {
  int64_t head = 0;
  int64_t newest_time_lost = 0;
  if (Rows second = sql.Query(
          "SELECT head, created FROM snapshots AS later WHERE EXISTS (SELECT 1 FROM snapshots "
          "WHERE head = later.head AND (epoch, position) < (later.epoch, later.position)) "
          "ORDER BY created LIMIT 1");
      second.Next()) {
    head = second.Integer(0);
    newest_time_lost = second.Integer(1);
  }
  if (head == 0) return false;
  const uint64_t bytes =
      sql.Integer(
             "SELECT CAST(sum(kept) AS BIGINT) FROM "
             "(SELECT max(log_bytes) - min(log_bytes) + sum(bytes) AS kept "
             "FROM snapshots JOIN blobs ON blobs.id = blob GROUP BY head) AS by_head")
          .value_or(0);
  const double seconds = static_cast<double>(UnixMicros() - newest_time_lost) / 1e6;
  const bool covered = bytes <= retention.bytes && seconds <= retention.days * 86400;
  if (covered || seconds < retention.least_seconds) return false;
  const std::vector<SnapshotRecord> snapshots = ListSnapshots(sql, head);
  if (snapshots.size() > 1) DeleteSnapshot(sql, head, snapshots.back());
  return true;
}

absl::Status CheckNoGap(const LogBatch& batch, const ProducerRecord& producer) {
  if (batch.sequence <= producer.sequence + 1) return absl::OkStatus();
  return absl::OutOfRangeError(absl::StrCat("producer ", Quoted(batch.producer), " sent batch ",
                                            batch.sequence, ", but its next is ",
                                            producer.sequence + 1));
}

ProducerRecord After(const LogBatch& batch, uint64_t position, const ProducerRecord& before) {
  return {batch.sequence,
          before.rows + batch.rows + batch.rows_left_out,
          batch.cursor,
          batch.actor,
          before.sequence == 0 ? position : before.first_position,
          position + batch.rows,
          UnixMicros()};
}

void StoreProducer(Sql& sql, int64_t model, const std::string& name,
                   const ProducerRecord& producer) {
  sql.Run(
      "INSERT INTO producers VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9) ON CONFLICT (model, name) "
      "DO UPDATE SET sequence = $3, row_count = $4, cursor = $5, actor = $6, last_position = $8, "
      "updated = $9",
      model, name, producer.sequence, producer.rows, Binary{producer.cursor}, producer.actor,
      producer.first_position, producer.last_position, producer.updated);
}

constexpr char kSelectProducers[] =
    "SELECT sequence, row_count, cursor, actor, first_position, last_position, updated, name "
    "FROM producers WHERE model = $1 ";

ProducerRecord ReadProducer(const Rows& row) {
  return ProducerRecord(row.Integer(0), row.Integer(1), row.Text(2), row.Text(3), row.Integer(4),
                        row.Integer(5), row.Integer(6));
}

}  // namespace

LogAppender::LogAppender(Sql& sql, int64_t head) : sql_(sql), head_(head) {
  Rows row = sql.Query(
      "SELECT models.id, position, closed_by FROM heads JOIN models ON models.id = heads.model "
      "WHERE heads.id = $1",
      head);
  if (!row.Next()) {
    refusal_ = RetiredError();
    return;
  }
  model_ = row.Integer(0);
  first_position_ = position_ = row.Integer(1);
  if (!row.IsNull(2)) refusal_ = absl::AbortedError("its live head is being replaced");
}

LogAppender::~LogAppender() {
  if (position_ == first_position_) return;
  sql_.Run("UPDATE models SET position = $2 WHERE id = $1", model_, position_);
  for (const auto& [name, producer] : advanced_) StoreProducer(sql_, model_, name, producer);
}

absl::StatusOr<Appended> LogAppender::Append(const LogBatch& batch) {
  RETURN_IF_ERROR(refusal_);
  const auto known = advanced_.find(batch.producer);
  const ProducerRecord producer =
      known != advanced_.end() ? known->second : FindProducer(sql_, model_, batch.producer);
  RETURN_IF_ERROR(CheckNoGap(batch, producer));
  if (batch.sequence <= producer.sequence) {
    Rows first = sql_.Query(
        "SELECT position + row_count, checksum FROM log "
        "WHERE head = $1 AND producer = $2 AND sequence = $3",
        head_, batch.producer, batch.sequence);
    if (!first.Next()) return Appended{position_, true};
    if (first.Integer(1) == batch.checksum) return Appended(first.Integer(0), true);
    return absl::AlreadyExistsError(absl::StrCat(
        "producer ", Quoted(batch.producer), " has already sent a batch ", batch.sequence,
        " with other rows; its next is ", producer.sequence + 1, ", or use another producer"));
  }
  if (batch.also) RETURN_IF_ERROR(batch.also(sql_));
  sql_.Run("INSERT INTO log VALUES ($1, $2, $3, $4, $5, $6, $7, $8)", head_, position_, batch.rows,
           batch.producer, batch.sequence, UnixMicros(), batch.checksum, Binary{batch.features});
  advanced_[batch.producer] = After(batch, position_, producer);
  position_ += batch.rows;
  return Appended{position_, false};
}

absl::StatusOr<uint64_t> LogAppender::AppendRollback() {
  RETURN_IF_ERROR(refusal_);
  sql_.Run("INSERT INTO log VALUES ($1, $2, 1, '', $2, $3, $4, $5)", head_, position_, UnixMicros(),
           Checksum(""), Binary{""});
  return ++position_;
}

ProducerRecord FindProducer(Sql& sql, int64_t model, const std::string& name) {
  static const std::string kQuery = absl::StrCat(kSelectProducers, "AND name = $2");
  Rows row = sql.Query(kQuery, model, name);
  return row.Next() ? ReadProducer(row) : ProducerRecord();
}

std::vector<std::pair<std::string, ProducerRecord>> ListProducers(Sql& sql, int64_t model,
                                                                  int most) {
  static const std::string kQuery =
      absl::StrCat(kSelectProducers, "ORDER BY updated DESC LIMIT $2");
  std::vector<std::pair<std::string, ProducerRecord>> producers;
  for (Rows rows = sql.Query(kQuery, model, most); rows.Next();)
    producers.emplace_back(rows.Text(7), ReadProducer(rows));
  return producers;
}

absl::StatusOr<Appended> CountBatch(Sql& sql, int64_t model, const LogBatch& batch) {
  const std::optional<uint64_t> position =
      sql.Integer("SELECT position FROM models WHERE id = $1", model);
  if (!position) return absl::NotFoundError("it was deleted");
  const ProducerRecord producer = FindProducer(sql, model, batch.producer);
  RETURN_IF_ERROR(CheckNoGap(batch, producer));
  if (batch.sequence <= producer.sequence) return Appended{*position, true};
  if (batch.also) RETURN_IF_ERROR(batch.also(sql));
  StoreProducer(sql, model, batch.producer, After(batch, *position, producer));
  return Appended{*position, false};
}

absl::Status ReadLog(Sql& sql, int64_t head, uint64_t begin, uint64_t end,
                     absl::FunctionRef<absl::Status(const LogRecord&)> visit) {
  const uint64_t last = LastOfSomeRecords(sql, head, begin, end).value_or(begin);
  Rows records = sql.Query(
      "SELECT position, checksum, features, row_count, producer FROM log "
      "WHERE head = $1 AND position >= $2 AND position <= $3 ORDER BY position",
      head, begin, last);
  for (uint64_t position = begin; position <= last; position += records.Integer(3)) {
    if (!records.Next() || std::cmp_not_equal(records.Integer(0), position) ||
        records.Integer(1) != Checksum(records.Bytes(2))) {
      if (IsRetired(sql, head)) return RetiredError();
      if (position < FirstSnapshotPosition(sql, head))
        return absl::OutOfRangeError(absl::StrCat("the log no longer has position ", position));
      return absl::DataLossError(
          absl::StrCat("the log record at position ", position, " is absent or damaged"));
    }
    RETURN_IF_ERROR(
        visit(LogRecord(position, records.Integer(3), records.Bytes(4), records.Bytes(2))));
  }
  return absl::OkStatus();
}

uint64_t RecordStart(Sql& sql, int64_t head, uint64_t position) {
  return sql
      .Integer("SELECT max(position) FROM log WHERE head = $1 AND position <= $2", head, position)
      .value_or(0);
}

uint64_t LogBytes(Sql& sql, int64_t head, uint64_t begin, uint64_t end) {
  return sql
      .Integer(
          "SELECT CAST(sum(length(features)) AS BIGINT) FROM log "
          "WHERE head = $1 AND position >= $2 AND position < $3",
          head, begin, end)
      .value_or(0);
}

std::optional<int64_t> TimeAt(Sql& sql, int64_t head, uint64_t position) {
  return sql.Integer(
      "SELECT created FROM log WHERE head = $1 AND position >= $2 ORDER BY position LIMIT 1", head,
      position);
}

uint64_t PositionAt(Sql& sql, int64_t head, uint64_t begin, uint64_t end, int64_t time) {
  uint64_t low = begin;
  for (uint64_t high = end; low < high;) {
    const uint64_t middle = low + (high - low) / 2;
    if (TimeAt(sql, head, middle).value_or(INT64_MAX) > time) {
      high = middle;
    } else {
      low = middle + 1;
    }
  }
  return sql.Integer("SELECT min(position) FROM log WHERE head = $1 AND position >= $2", head, low)
      .value_or(end);
}

std::map<int64_t, LogEnd> FindLogEnds(Sql& sql, const std::vector<int64_t>& heads,
                                      absl::string_view cpu_level) {
  std::map<int64_t, LogEnd> ends;
  if (heads.empty()) return ends;
  const std::string list = JsonList(heads);
  Rows rows = sql.Query(
      "SELECT heads.id, models.position, "
      "(SELECT CASE WHEN cpu_level != $2 THEN snapshots.position END FROM snapshots "
      "WHERE head = heads.id ORDER BY epoch DESC, snapshots.position DESC LIMIT 1) "
      "FROM heads JOIN models ON models.id = heads.model WHERE heads.id IN EACH($1)",
      list, cpu_level);
  while (rows.Next()) ends[rows.Integer(0)] = LogEnd(rows.Integer(1), rows.Integer(2));
  return ends;
}

std::optional<uint64_t> BeginSnapshot(Sql& sql, int64_t head, uint64_t last_known,
                                      uint64_t log_bytes) {
  const std::optional<uint64_t> begun = sql.Integer(
      "SELECT snapshot_begun FROM heads WHERE id = $1 AND snapshot_begun > $2", head, last_known);
  if (!begun) sql.Run("UPDATE heads SET snapshot_begun = $2 WHERE id = $1", head, log_bytes);
  return begun;
}

absl::Status AddSnapshot(Sql& sql, int64_t head, const SnapshotRecord& snapshot,
                         const SnapshotSpacing& spacing) {
  if (IsRetired(sql, head)) return RetiredError();
  const std::vector<SnapshotRecord> earlier = ListSnapshots(sql, head);
  if (!earlier.empty() && earlier[0].order() > snapshot.order())
    return absl::AbortedError("a later snapshot is stored");
  const bool close =
      earlier.size() > 1 && earlier[0].epoch == earlier[1].epoch &&
      earlier[0].log_bytes - earlier[1].log_bytes < spacing.log_bytes &&
      static_cast<double>(earlier[0].created - earlier[1].created) < spacing.seconds * 1e6;
  if (close || (!earlier.empty() && earlier[0].order() == snapshot.order()))
    DeleteSnapshot(sql, head, earlier[0]);
  sql.Run("INSERT INTO snapshots VALUES ($1, $2, $3, $4, $5, $6, $7, $8)", head, snapshot.epoch,
          snapshot.position, snapshot.blob, snapshot.rows_learned, snapshot.log_bytes,
          snapshot.cpu_level, UnixMicros());
  return absl::OkStatus();
}

std::vector<SnapshotRecord> ListSnapshots(Sql& sql, int64_t head) {
  std::vector<SnapshotRecord> snapshots;
  Rows rows = sql.Query(
      "SELECT position, blob, rows_learned, log_bytes, cpu_level, epoch, created FROM snapshots "
      "WHERE head = $1 ORDER BY epoch DESC, position DESC",
      head);
  while (rows.Next()) {
    snapshots.emplace_back(rows.Integer(0), rows.Integer(1), rows.Integer(2), rows.Integer(3),
                           rows.Text(4), rows.Integer(5), rows.Integer(6));
  }
  return snapshots;
}

bool SweepLog(Sql& sql, const Retention& retention) {
  const bool dropped = DropOldestSnapshot(sql, retention);
  return SweepRecordsBeforeSnapshots(sql) || dropped || SweepRetiredHead(sql);
}

}  // namespace learnd
