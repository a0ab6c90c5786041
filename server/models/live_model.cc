#include "server/models/live_model.h"

#include <algorithm>
#include <shared_mutex>

#include "core/math/kernels/cpu_level.h"
#include "proto/table_bytes.h"
#include "server/runtime/clock.h"
#include "server/runtime/log.h"
#include "server/storage/blobs.h"

namespace learnd {
namespace {

constexpr double kSliceSeconds = 200e-6;
constexpr int kCrashesBeforeQuarantine = 3;
constexpr uint64_t kRecordsBetweenSnapshots = 50000;

// Whether a failure to replay would happen again.
bool IsLasting(const absl::Status& failure) {
  return !failure.ok() && !absl::IsUnavailable(failure) && !absl::IsAborted(failure);
}

}  // namespace

absl::StatusOr<TrainedModel> ReadStoredModel(const ModelEnvironment& environment, int64_t blob) {
  ASSIGN_OR_RETURN(const std::string bytes, ReadBlob(environment.database, blob));
  return DecodeModel(bytes, environment.catalog);
}

absl::StatusOr<Table> FeaturesOf(const LogRecord& record) {
  ASSIGN_OR_RETURN(Table features, ParseTable(record.features));
  if (features.rows() == record.rows && record.rows > 0) return features;
  return absl::DataLossError("a log record has the wrong number of rows");
}

size_t CountLearned(size_t rows, const UpdateResult& result) {
  return rows - result.refused.size() -
         std::ranges::count_if(result.feedback, &Feedback::redundant);
}

struct LiveModel::Pending {
  LogBatch batch;
  Table features;
  std::shared_ptr<UpdateStream> stream;
  Done done;
  absl::StatusOr<Appended> appended = absl::UnknownError("nothing was logged");
  std::optional<std::multiset<uint64_t>::iterator> own_batch;
};

LiveModel::LiveModel(const ModelEnvironment& environment, const ModelRecord& record,
                     const SnapshotRecord& snapshot, TrainedModel trained)
    : ServedModel({record.name, 0, snapshot.position}, std::move(trained)),
      environment_(environment),
      record_(record),
      rows_learned_(snapshot.rows_learned),
      epoch_(snapshot.epoch),
      log_bytes_(snapshot.log_bytes),
      log_bytes_at_snapshot_(snapshot.log_bytes),
      snapshot_position_(snapshot.position),
      snapshot_time_(snapshot.created) {}

absl::StatusOr<std::unique_ptr<LiveModel>> LiveModel::FromSnapshot(
    const ModelEnvironment& environment, const ModelRecord& record) {
  ASSIGN_OR_RETURN(const auto snapshots, environment.database.ReadValue([&](Sql& sql) {
    return ListSnapshots(sql, record.head->id);
  }));
  if (snapshots.empty()) return absl::AbortedError("its live head was replaced or deleted");
  for (const SnapshotRecord& snapshot : snapshots) {
    // One from before a rollback would bring back what that took out.
    if (snapshot.epoch != snapshots.front().epoch) break;
    absl::StatusOr<TrainedModel> trained = ReadStoredModel(environment, snapshot.blob);
    if (trained.ok()) {
      std::unique_ptr<LiveModel> model(
          new LiveModel(environment, record, snapshot, *std::move(trained)));
      if (&snapshot != &snapshots.front()) model->damaged_snapshot_ = snapshots.front().position;
      return model;
    }
    if (!absl::IsDataLoss(trained.status())) return trained.status();
    LogWarning(absl::StrCat("model ", record.name, ": the snapshot at position ", snapshot.position,
                            " is damaged; trying an earlier one"));
  }
  return absl::DataLossError(
      "every snapshot of its live head since its last rollback, if any, is damaged");
}

absl::StatusOr<std::unique_ptr<LiveModel>> LiveModel::Load(const ModelEnvironment& environment,
                                                           const ModelRecord& record) {
  ASSIGN_OR_RETURN(std::unique_ptr<LiveModel> model, FromSnapshot(environment, record));
  absl::Status replayed = absl::DataLossError("replaying its log keeps crashing the server");
  // What crashed may be in the log that a rollback has left behind.
  if (environment.crashes.CrashesOf(record.head->id) < kCrashesBeforeQuarantine ||
      model->epoch_ == record.position) {
    const std::lock_guard lock(model->apply_mutex_);
    replayed = model->ReplayUpTo(record.position);
  }
  if (replayed.ok()) return model;
  if (absl::IsOutOfRange(replayed)) return absl::AbortedError(replayed.message());
  if (!IsLasting(replayed)) return replayed;
  ASSIGN_OR_RETURN(model, FromSnapshot(environment, record));
  model->Quarantine(replayed);
  return model;
}

void LiveModel::Read(Reader read) const {
  const std::shared_lock lock(state_mutex_);
  ServedModel::Read(read);
}

std::string LiveModel::Export(ModelState& state) const {
  uint64_t rows_learned = 0;
  return Export(state, rows_learned);
}

std::string LiveModel::Export(ModelState& state, uint64_t& rows_learned) const {
  const std::lock_guard lock(apply_mutex_);
  rows_learned = rows_learned_;
  return ServedModel::Export(state);
}

absl::Status LiveModel::Update(LogBatch batch, const Table& rows,
                               std::shared_ptr<UpdateStream> stream, Done done) {
  RETURN_IF_ERROR(Health());
  std::shared_lock extracting(exchange_mutex_);
  ASSIGN_OR_RETURN(Table features, online().Extract(rows));
  extracting.unlock();
  // Rows that come with late labels were seen when they were predicted.
  if (environment_.monitoring && !batch.also) monitor().inputs.Add(rows, std::nullopt);
  batch.rows = features.rows();
  batch.features = SerializeTable(features);
  batch.checksum = Checksum(batch.features);
  Enqueue(std::make_shared<Pending>(std::move(batch), std::move(features), std::move(stream),
                                    std::move(done)));
  return absl::OkStatus();
}

void LiveModel::Enqueue(std::shared_ptr<Pending> pending) {
  const std::lock_guard lock(mutex_);
  if (waiting_ != nullptr) return waiting_->push_back(std::move(pending));
  waiting_ = std::make_shared<Group>(1, std::move(pending));
  environment_.database.Submit(
      [this, group = waiting_](Sql& sql) {
        Log(sql, group);
        return absl::OkStatus();
      },
      std::bind_front(&LiveModel::Committed, shared_from_this(), waiting_),
      WriteScope::Log(head_id()));
}

void LiveModel::Log(Sql& sql, const std::shared_ptr<Group>& group) {
  LogAppender log(sql, head_id());
  if (const std::lock_guard lock(mutex_); waiting_ == group) waiting_ = nullptr;
  for (const std::shared_ptr<Pending>& pending : *group) {
    if (pending->stream == nullptr) continue;
    pending->appended = pending->stream->failed ? absl::AbortedError("an earlier batch failed")
                                                : log.Append(pending->batch);
    if (!pending->appended.ok()) {
      pending->stream->failed = true;
    } else if (!pending->appended->duplicate) {
      const std::lock_guard lock(mutex_);
      pending->own_batch = own_batches_.insert(pending->appended->end - pending->batch.rows);
    }
  }
}

void LiveModel::Committed(const std::shared_ptr<Group>& group, const absl::Status& status) {
  std::unique_lock lock(mutex_);
  if (waiting_ == group) waiting_ = nullptr;
  for (std::shared_ptr<Pending>& pending : *group) {
    if (!status.ok()) {
      if (pending->stream != nullptr) pending->stream->failed = true;
      pending->appended = status;
    }
    committed_.push_back(std::move(pending));
  }
  if (std::exchange(applying_, true)) return;
  lock.unlock();
  environment_.learning.Post([self = shared_from_this()] { self->ApplyCommitted(); });
}

// Takes one turn, so that a busy model shares the pool with the others.
void LiveModel::ApplyCommitted() {
  std::unique_lock lock(mutex_);
  std::deque<std::shared_ptr<Pending>> turn = std::exchange(committed_, {});
  lock.unlock();
  for (; !turn.empty(); turn.pop_front()) {
    const Pending& pending = *turn.front();
    absl::StatusOr<UpdateOutcome> outcome = Apply(pending);
    if (pending.own_batch) {
      const std::lock_guard own_lock(mutex_);
      own_batches_.erase(*pending.own_batch);
    }
    pending.done(std::move(outcome));
  }
  lock.lock();
  applying_ = !committed_.empty();
  if (!applying_) return;
  lock.unlock();
  environment_.learning.Post([self = shared_from_this()] { self->ApplyCommitted(); });
}

absl::StatusOr<UpdateOutcome> LiveModel::Apply(const Pending& pending) {
  ASSIGN_OR_RETURN(const Appended appended, pending.appended);
  UpdateOutcome outcome{appended.end, appended.duplicate};
  std::unique_lock lock(apply_mutex_);
  // The log is the truth: whatever it holds before this batch is applied first.
  RETURN_IF_ERROR(Advance(appended.end - (appended.duplicate ? 0 : pending.batch.rows)));
  if (state_.position >= appended.end) return outcome;
  auto learned =
      Learn(pending.features, pending.batch.features.size(), pending.stream->scorer.get());
  if (!learned.ok()) {
    Quarantine(learned.status());
    return Health();
  }
  outcome = *std::move(learned);

  const uint64_t tail_bytes = log_bytes_ - std::min(log_bytes_, log_bytes_at_snapshot_);
  const bool due =
      records_since_snapshot_ >= kRecordsBetweenSnapshots ||
      (tail_bytes >= environment_.snapshots.log_bytes && tail_bytes >= 8 * online().MemoryBytes());
  if (due && !std::exchange(snapshot_posted_, true)) {
    const auto snapshot = std::bind_front(&LiveModel::SnapshotIfFirst, shared_from_this(),
                                          log_bytes_at_snapshot_, log_bytes_);
    lock.unlock();
    environment_.background.Post(snapshot);
  }
  return outcome;
}

absl::Status LiveModel::ReplayUpTo(uint64_t position) {
  const auto learn = [this](const LogRecord& record) -> absl::Status {
    if (!record.is_rollback()) {
      ASSIGN_OR_RETURN(const Table features, FeaturesOf(record));
      return Learn(features, record.features.size(), nullptr).status();
    }
    // As when the log is gone, the way on is from the latest snapshot.
    if (record.position >= epoch_) return absl::OutOfRangeError("it has been rolled back");
    const std::lock_guard lock(state_mutex_);
    ++state_.position;
    return absl::OkStatus();
  };
  while (state_.position < position) {
    RETURN_IF_ERROR(environment_.database.Read(
        [&](Sql& sql) { return ReadLog(sql, head_id(), state_.position, position, learn); }));
  }
  return absl::OkStatus();
}

absl::Status LiveModel::Advance(uint64_t position) {
  RETURN_IF_ERROR(Health());
  absl::Status status = ReplayUpTo(position);
  if (absl::IsOutOfRange(status)) {
    RETURN_IF_ERROR(AdoptSnapshot(/*may_skip=*/true));
    status = ReplayUpTo(position);
  }
  if (absl::IsOutOfRange(status)) return absl::UnavailableError("this replica is behind its log");
  if (!IsLasting(status)) return status;
  Quarantine(status);
  return Health();
}

// Replaying such a batch would leave its acknowledgement without scores and refusals.
absl::Status LiveModel::AdvanceToOwnBatches(uint64_t position) {
  if (const std::lock_guard lock(mutex_); !own_batches_.empty())
    position = std::min(position, *own_batches_.begin());
  return Advance(position);
}

// Rebuilds the model aside from the latest snapshot, and exchanges it for the present one.
absl::Status LiveModel::AdoptSnapshot(bool may_skip) {
  const absl::StatusOr<std::unique_ptr<LiveModel>> loaded = FromSnapshot(environment_, record_);
  if (absl::IsNotFound(loaded.status())) return absl::UnavailableError("a snapshot was replaced");
  RETURN_IF_ERROR(loaded.status());
  LiveModel& rebuilt = **loaded;
  if (!may_skip && (rebuilt.state_.position > state_.position || rebuilt.epoch_ != epoch_))
    return absl::OkStatus();
  RETURN_IF_ERROR(rebuilt.ReplayUpTo(state_.position));
  const std::lock_guard no_extraction(exchange_mutex_);
  const std::lock_guard no_readers(state_mutex_);
  std::swap(trained_.model, rebuilt.trained_.model);
  state_.position = rebuilt.state_.position;
  rows_learned_ = rebuilt.rows_learned();
  log_bytes_ = rebuilt.log_bytes_;
  if (epoch_.exchange(rebuilt.epoch_) != rebuilt.epoch_) monitor().learned.Clear();
  snapshot_position_ = std::max(rebuilt.snapshot_position_.load(), rebuilt.damaged_snapshot_);
  return absl::OkStatus();
}

absl::Status LiveModel::CatchUp(uint64_t position) {
  for (bool settled = false; state().position < position; settled = true) {
    if (settled) Settle();
    const std::lock_guard lock(apply_mutex_);
    RETURN_IF_ERROR(AdvanceToOwnBatches(position));
  }
  return absl::OkStatus();
}

void LiveModel::Follow(const LogEnd& end, Stopwatch since_read) {
  if (!Health().ok()) return;
  {
    const std::lock_guard lock(mutex_);
    latest_end_ = end;
    if (!ends_ahead_.empty() && ends_ahead_.back().first == end.position) ends_ahead_.pop_back();
    ends_ahead_.emplace_back(end.position, since_read);
  }
  if (lag().rows == 0 && end.foreign_snapshot <= snapshot_position_) return;
  if (const std::lock_guard lock(mutex_); std::exchange(following_, true)) return;
  environment_.learning.Post([self = shared_from_this()] { self->FollowLatest(); });
}

// What fails here is tried again when Follow is next called.
void LiveModel::FollowLatest() {
  const std::lock_guard applying(apply_mutex_);
  std::unique_lock lock(mutex_);
  following_ = false;
  const LogEnd end = latest_end_;
  lock.unlock();
  // CPU levels round differently, and adopting each other's snapshots keeps that from adding up.
  if (AdvanceToOwnBatches(end.position).ok() && end.foreign_snapshot > snapshot_position_ &&
      end.foreign_snapshot <= state_.position) {
    AdoptSnapshot(/*may_skip=*/false).IgnoreError();
  }
}

LiveModel::Lag LiveModel::lag() {
  const uint64_t position = state().position;
  const std::lock_guard lock(mutex_);
  for (; !ends_ahead_.empty() && ends_ahead_.front().first <= position; ends_ahead_.pop_front())
    since_current_ = ends_ahead_.front().second;
  if (!environment_.database.shared() || !quarantine_.ok()) return {};
  return {std::max(latest_end_.position, position) - position, since_current_.Seconds()};
}

absl::StatusOr<UpdateOutcome> LiveModel::Learn(const Table& features, size_t bytes,
                                               Scorer* scorer) {
  const CrashRecord::Scope blame(head_id());
  UpdateOutcome outcome;
  for (size_t begin = 0; begin < features.rows();) {
    const Table slice = features.Slice(begin, std::min(begin + slice_rows_, features.rows()));
    std::unique_lock lock(state_mutex_);
    const Stopwatch stopwatch;
    ASSIGN_OR_RETURN(UpdateResult result, online().Update(slice));
    const double seconds = stopwatch.Seconds();
    state_.position += slice.rows();
    rows_learned_ += CountLearned(slice.rows(), result);
    lock.unlock();

    // The size of a slice changes how long readers wait, and never the model.
    if (seconds > kSliceSeconds) {
      slice_rows_ = std::max<size_t>(1, slice.rows() * 3 / 4);
    } else if (slice.rows() == slice_rows_) {
      slice_rows_ += 1 + slice_rows_ / 8;
    }
    for (RefusedRow& row : result.refused)
      outcome.refused.push_back({begin + row.row, std::move(row.reason)});
    outcome.feedback.insert(outcome.feedback.end(), result.feedback.begin(), result.feedback.end());
    if (result.predictions.rows() > 0) {
      if (scorer != nullptr) RETURN_IF_ERROR(scorer->Add(result.predictions, result.truth));
      if (environment_.monitoring &&
          monitor().learned.Add(result.predictions, result.truth, state_.position - slice.rows()) &&
          Collapse()) {
        environment_.collapse_noticed = true;
      }
    }
    begin += slice.rows();
  }
  log_bytes_ += bytes;
  ++records_since_snapshot_;
  outcome.position = state_.position;
  return outcome;
}

Lineage LiveModel::LineageAt(uint64_t position) const {
  const Metrics metrics = monitor().learned.Read().metrics;
  Lineage lineage{{{"data", absl::StrCat("the live head's log up to position ", position)}},
                  metrics.values};
  if (metrics.rows > 0)
    lineage.facts["scored_on"] =
        absl::StrCat(metrics.rows, " recent rows, before each was learned");
  return lineage;
}

GuardRecord LiveModel::guard() const {
  const std::lock_guard lock(mutex_);
  return guard_;
}

void LiveModel::SetGuard(const GuardRecord& guard, std::shared_ptr<const ServedModel> stand_in) {
  {
    const std::lock_guard lock(mutex_);
    guard_ = guard;
    stand_in_.swap(stand_in);
    has_stand_in_ = stand_in_ != nullptr;
  }
  if (Collapse()) environment_.collapse_noticed = true;
}

std::shared_ptr<const ServedModel> LiveModel::StandIn() const {
  if (!has_stand_in_) return nullptr;
  const std::lock_guard lock(mutex_);
  return stand_in_;
}

std::optional<LossRise> LiveModel::Collapse() const {
  const auto [factor, from, stand_in] = guard();
  if (factor == 0 || stand_in != 0) return std::nullopt;
  const std::optional<LossRise> rise = monitor().learned.rise();
  return rise && rise->noticed > from && rise->after >= factor * rise->before ? rise : std::nullopt;
}

void LiveModel::Settle() {
  // An entry that logs nothing takes the same way as the batches, and so comes out after them.
  const auto settled = std::make_shared<std::promise<void>>();
  const auto marker = std::make_shared<Pending>();
  marker->done = [settled](const auto&) { settled->set_value(); };
  Enqueue(marker);
  settled->get_future().wait();
}

void LiveModel::SnapshotIfFirst(uint64_t last_known, uint64_t log_bytes) {
  const auto begun = environment_.database.WriteValue(
      [&](Sql& sql) { return BeginSnapshot(sql, head_id(), last_known, log_bytes); },
      WriteScope::Log(head_id()));
  if (begun.ok() && !*begun) Snapshot().IgnoreError();
  const std::lock_guard lock(apply_mutex_);
  snapshot_posted_ = false;
  if (!begun.ok()) return;
  log_bytes_at_snapshot_ = std::max(log_bytes_at_snapshot_, begun->value_or(log_bytes));
  records_since_snapshot_ = 0;
}

void LiveModel::SnapshotIfOld() {
  const int64_t now = UnixMicros();
  if (static_cast<double>(now - snapshot_time_) < environment_.snapshots.seconds * 1e6) return;
  snapshot_time_ = now;
  environment_.background.Post([self = shared_from_this()] { self->Snapshot().IgnoreError(); });
}

absl::Status LiveModel::Snapshot() {
  const std::lock_guard one_at_a_time(snapshot_mutex_);
  if (state().position == snapshot_position_ || !Health().ok()) return absl::OkStatus();
  ASSIGN_OR_RETURN(const auto stored, environment_.database.ReadValue(
                                          [&](Sql& sql) { return ListSnapshots(sql, head_id()); }));
  std::unique_lock lock(apply_mutex_);
  if (stored.empty() || !Health().ok() ||
      (stored[0].order() >= std::pair(epoch_.load(), state_.position) &&
       stored[0].position != damaged_snapshot_)) {
    return absl::OkStatus();
  }
  SnapshotRecord snapshot{state_.position,     0,     rows_learned_, log_bytes_,
                          kernels::CpuLevel(), epoch_};
  const std::string bytes = Encode(trained_);
  log_bytes_at_snapshot_ = log_bytes_;
  records_since_snapshot_ = 0;
  lock.unlock();

  const auto blob = BlobWriter::Of(environment_.database, bytes);
  const absl::Status status =
      !blob.ok() ? blob.status() : environment_.database.Write([&](Sql& sql) {
        snapshot.blob = (*blob)->Keep(sql);
        return AddSnapshot(sql, head_id(), snapshot, environment_.snapshots);
      });
  if (status.ok()) {
    snapshot_position_ = snapshot.position;
    snapshot_time_ = UnixMicros();
    environment_.snapshot_stored = true;
  } else if (!absl::IsAborted(status)) {
    LogWarning(
        absl::StrCat("model ", name(), ": no snapshot, so its log stays: ", status.message()));
  }
  return status;
}

absl::Status LiveModel::Health() const {
  const std::lock_guard lock(mutex_);
  return quarantine_;
}

void LiveModel::Quarantine(const absl::Status& cause) {
  const std::lock_guard lock(mutex_);
  quarantine_ = absl::FailedPreconditionError(absl::StrCat(
      "its live head is quarantined at position ", state_.position, " because ", cause.message(),
      "; restart to try again, roll back, or train with --replace-live"));
  LogError(absl::StrCat("model ", name(), ": ", quarantine_.message()));
}

}  // namespace learnd
