#include "server/models/live_model.h"

#include <algorithm>
#include <shared_mutex>

#include "proto/table_bytes.h"
#include "server/runtime/clock.h"
#include "server/runtime/log.h"
#include "server/storage/blobs.h"

namespace learnd {
namespace {

constexpr double kSliceSeconds = 200e-6;
constexpr int kCrashesBeforeQuarantine = 3;
constexpr uint64_t kRecordsBetweenSnapshots = 50000;
constexpr size_t kQualityWindowRows = 10000;

}  // namespace

struct LiveModel::Pending {
  LogBatch batch;
  Table features;
  std::shared_ptr<UpdateStream> stream;
  Done done;
  absl::StatusOr<Appended> appended = absl::UnknownError("nothing was logged");
};

LiveModel::LiveModel(const ModelEnvironment& environment, const ModelRecord& record,
                     const SnapshotRecord& snapshot, TrainedModel trained)
    : ServedModel({record.name, 0, snapshot.position}, std::move(trained)),
      environment_(environment),
      model_id_(record.id),
      head_id_(record.head->id),
      online_(*trained_.model->online()),
      rows_learned_(snapshot.rows_learned),
      log_bytes_(snapshot.log_bytes),
      log_bytes_at_snapshot_(snapshot.log_bytes),
      snapshot_position_(snapshot.position) {}

absl::StatusOr<std::unique_ptr<LiveModel>> LiveModel::FromSnapshot(
    const ModelEnvironment& environment, const ModelRecord& record) {
  ASSIGN_OR_RETURN(const auto snapshots, environment.database.ReadValue([&](Sql& sql) {
    return ListSnapshots(sql, record.head->id);
  }));
  for (const SnapshotRecord& snapshot : snapshots) {
    const absl::StatusOr<std::string> bytes = ReadBlob(environment.database, snapshot.blob);
    absl::StatusOr<TrainedModel> trained =
        bytes.ok() ? DecodeModel(*bytes, environment.catalog) : bytes.status();
    if (trained.ok()) {
      return std::unique_ptr<LiveModel>(
          new LiveModel(environment, record, snapshot, *std::move(trained)));
    }
    if (!absl::IsDataLoss(trained.status())) return trained.status();
    LogWarning(absl::StrCat("model ", record.name, ": the snapshot at position ", snapshot.position,
                            " is damaged; trying an earlier one"));
  }
  return absl::DataLossError("every snapshot of its live head is damaged");
}

absl::StatusOr<std::unique_ptr<LiveModel>> LiveModel::Load(const ModelEnvironment& environment,
                                                           const ModelRecord& record) {
  ASSIGN_OR_RETURN(std::unique_ptr<LiveModel> model, FromSnapshot(environment, record));
  absl::Status replayed = absl::DataLossError("replaying its log keeps crashing the server");
  if (environment.crashes.CrashesOf(record.head->id) < kCrashesBeforeQuarantine) {
    const std::lock_guard lock(model->apply_mutex_);
    replayed = model->ReplayUpTo(record.position);
  }
  if (replayed.ok()) return model;
  if (absl::IsUnavailable(replayed)) return replayed;
  ASSIGN_OR_RETURN(model, FromSnapshot(environment, record));
  model->Quarantine(replayed);
  return model;
}

void LiveModel::Read(Reader read) const {
  const std::shared_lock lock(state_mutex_);
  ServedModel::Read(read);
}

std::string LiveModel::Export(ModelState& state) const {
  const std::lock_guard lock(apply_mutex_);
  return ServedModel::Export(state);
}

absl::Status LiveModel::Update(LogBatch batch, const Table& rows,
                               std::shared_ptr<UpdateStream> stream, Done done) {
  RETURN_IF_ERROR(Health());
  ASSIGN_OR_RETURN(Table features, online_.Extract(rows));
  batch.rows = features.rows();
  batch.features = SerializeTable(features);
  batch.checksum = Checksum(batch.features);
  const auto pending = std::make_shared<Pending>(std::move(batch), std::move(features),
                                                 std::move(stream), std::move(done));
  const auto append = [this, pending](Sql& sql) {
    if (closed_) return absl::AbortedError("its live head is being replaced");
    if (pending->stream->failed) return absl::AbortedError("an earlier batch failed");
    pending->appended = AppendToLog(sql, head_id_, pending->batch);
    if (!pending->appended.ok()) pending->stream->failed = true;
    return pending->appended.status();
  };
  Enqueue(append, pending);
  return absl::OkStatus();
}

void LiveModel::Enqueue(Database::Work append, const std::shared_ptr<Pending>& pending) {
  environment_.database.Submit(
      std::move(append),
      [self = shared_from_this(), pending](const absl::Status& status) {
        if (!status.ok()) {
          if (pending->stream != nullptr) pending->stream->failed = true;
          pending->appended = status;
        }
        std::unique_lock lock(self->mutex_);
        self->committed_.push_back(pending);
        if (std::exchange(self->applying_, true)) return;
        lock.unlock();
        self->environment_.learning.Post([self] { self->ApplyCommitted(); });
      },
      Database::Reuse::kRarely);
}

// Takes one turn, so that a busy model shares the pool with the others.
void LiveModel::ApplyCommitted() {
  std::unique_lock lock(mutex_);
  std::deque<std::shared_ptr<Pending>> turn = std::exchange(committed_, {});
  lock.unlock();
  for (; !turn.empty(); turn.pop_front()) turn.front()->done(Apply(*turn.front()));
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
  RETURN_IF_ERROR(Health());
  // The log is the truth: whatever it holds before this batch is applied first.
  RETURN_IF_ERROR(ReplayUpTo(appended.end - (appended.duplicate ? 0 : pending.batch.rows)));
  if (state_.position >= appended.end) return outcome;
  auto learned =
      Learn(pending.features, pending.batch.features.size(), pending.stream->scorer.get());
  if (!learned.ok()) {
    Quarantine(learned.status());
    return Health();
  }
  outcome = *std::move(learned);

  const uint64_t tail_bytes = log_bytes_ - log_bytes_at_snapshot_;
  const bool due =
      records_since_snapshot_ >= kRecordsBetweenSnapshots ||
      (tail_bytes >= environment_.snapshot_log_bytes && tail_bytes >= 8 * online_.MemoryBytes());
  if (due && !std::exchange(snapshot_posted_, true)) {
    lock.unlock();
    environment_.background.Post([self = shared_from_this()] { self->Snapshot().IgnoreError(); });
  }
  return outcome;
}

absl::Status LiveModel::ReplayUpTo(uint64_t position) {
  const auto learn = [this](absl::string_view bytes, uint64_t rows) -> absl::Status {
    ASSIGN_OR_RETURN(const Table features, ParseTable(bytes));
    if (features.rows() != rows || rows == 0) {
      return absl::DataLossError("a log record has the wrong number of rows");
    }
    return Learn(features, bytes.size(), nullptr).status();
  };
  while (state_.position < position) {
    RETURN_IF_ERROR(environment_.database.Read(
        [&](Sql& sql) { return ReadLogRecord(sql, head_id_, state_.position, learn); }));
  }
  return absl::OkStatus();
}

absl::StatusOr<UpdateOutcome> LiveModel::Learn(const Table& features, size_t bytes,
                                               Scorer* scorer) {
  const CrashRecord::Scope blame(head_id_);
  UpdateOutcome outcome;
  for (size_t begin = 0; begin < features.rows();) {
    const Table slice = features.Slice(begin, std::min(begin + slice_rows_, features.rows()));
    std::unique_lock lock(state_mutex_);
    const Stopwatch stopwatch;
    ASSIGN_OR_RETURN(UpdateResult result, online_.Update(slice));
    const double seconds = stopwatch.Seconds();
    state_.position += slice.rows();
    rows_learned_ += slice.rows() - result.refused.size() -
                     std::ranges::count_if(result.feedback, &Feedback::redundant);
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
      TrackQuality(result);
    }
    begin += slice.rows();
  }
  log_bytes_ += bytes;
  ++records_since_snapshot_;
  outcome.position = state_.position;
  return outcome;
}

void LiveModel::TrackQuality(const UpdateResult& result) {
  const auto make_scorer = signature().task->make_scorer;
  if (make_scorer == nullptr) return;
  const std::lock_guard lock(mutex_);
  if (window_ == nullptr) window_ = make_scorer({.streaming = true});
  window_->Add(result.predictions, result.truth).IgnoreError();
  window_rows_ += result.predictions.rows();
  if (window_rows_ >= kQualityWindowRows) {
    last_window_ = std::move(window_);
    window_rows_ = 0;
  }
}

Metrics LiveModel::RecentMetrics() const {
  const std::lock_guard lock(mutex_);
  const bool too_few = last_window_ != nullptr && window_rows_ < kQualityWindowRows / 10;
  const Scorer* scorer = too_few ? last_window_.get() : window_.get();
  return scorer == nullptr ? Metrics() : scorer->Result().value_or(Metrics());
}

void LiveModel::Settle() {
  // An entry that logs nothing takes the same way as the batches, and so comes out after them.
  const auto settled = std::make_shared<std::promise<void>>();
  const auto marker = std::make_shared<Pending>();
  marker->done = [settled](const auto&) { settled->set_value(); };
  Enqueue([](Sql&) { return absl::OkStatus(); }, marker);
  settled->get_future().wait();
}

absl::Status LiveModel::Snapshot() {
  const std::lock_guard one_at_a_time(snapshot_mutex_);
  std::unique_lock lock(apply_mutex_);
  snapshot_posted_ = false;
  if (state_.position == snapshot_position_ || !Health().ok()) return absl::OkStatus();
  SnapshotRecord snapshot{state_.position, 0, rows_learned_, log_bytes_};
  const std::string bytes = Encode(trained_);
  log_bytes_at_snapshot_ = log_bytes_;
  records_since_snapshot_ = 0;
  lock.unlock();

  const auto blob = BlobWriter::Of(environment_.database, bytes);
  const absl::Status status =
      !blob.ok() ? blob.status() : environment_.database.Write([&](Sql& sql) {
        snapshot.blob = (*blob)->Keep(sql);
        return AddSnapshot(sql, head_id_, snapshot, environment_.snapshot_log_bytes);
      });
  if (status.ok()) {
    snapshot_position_ = snapshot.position;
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
  quarantine_ = absl::FailedPreconditionError(
      absl::StrCat("its live head is quarantined at position ", state_.position, " because ",
                   cause.message(), "; restart to try again, or train with --replace-live"));
  LogError(absl::StrCat("model ", name(), ": ", quarantine_.message()));
}

}  // namespace learnd
