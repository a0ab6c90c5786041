// learnctl stream. The model keeps, for each producer, a count of the rows sent and a digest of
// them. A run passes over that many rows, checks the digest, and sends the rest.

#define XXH_STATIC_LINKING_ONLY
#include <xxhash.h>

#include <deque>
#include <mutex>

#include "absl/strings/str_format.h"
#include "absl/time/clock.h"
#include "client/cli/command_data.h"
#include "client/cli/results.h"
#include "client/cli/text.h"
#include "core/data/concatenate.h"
#include "core/data/convert.h"
#include "core/data/prediction_id.h"
#include "core/data/status.h"
#include "proto/producer.h"

namespace learnd::client {
namespace {

constexpr size_t kMostSampleBytes = size_t{32} << 20;
constexpr uint64_t kMostRefusalsShown = 100;

// Of a sequence of rows, however they were divided into batches.
class Digest {
 public:
  Digest() { XXH3_128bits_reset(&state_); }

  void Add(const Buffer<uint64_t>& hashes) {
    XXH3_128bits_update(&state_, hashes.data(), hashes.span().size_bytes());
  }
  std::string Hex() const {
    const XXH128_hash_t hash = XXH3_128bits_digest(&state_);
    return absl::StrFormat("%016x%016x", hash.high64, hash.low64);
  }

 private:
  XXH3_state_t state_ = {};
};

RowBatch Slice(const RowBatch& batch, size_t begin, size_t end) {
  return {batch.table.Slice(begin, end), batch.places.Slice(begin, end),
          batch.hashes.Slice(begin, end)};
}

// A reader that can look ahead, and give as few rows as are asked for.
class RowQueue {
 public:
  explicit RowQueue(TableReader& reader) : reader_(reader) {}

  // Up to `rows` rows, which stay in the queue. Fewer only at the end.
  absl::StatusOr<std::vector<RowBatch>> Peek(size_t rows) {
    std::vector<RowBatch> parts;
    while (rows > 0) {
      if (parts.size() == batches_.size()) {
        ASSIGN_OR_RETURN(std::optional<RowBatch> batch, reader_.Next());
        if (!batch) break;
        if (batch->table.rows() == 0) continue;
        batches_.push_back(*std::move(batch));
      }
      const RowBatch& next = batches_[parts.size()];
      parts.push_back(Slice(next, 0, std::min(rows, next.table.rows())));
      rows -= parts.back().table.rows();
    }
    return parts;
  }

  // From 1 to `most` rows, or nothing at the end.
  absl::StatusOr<std::optional<RowBatch>> Take(uint64_t most) {
    if (batches_.empty()) RETURN_IF_ERROR(Peek(1).status());
    if (batches_.empty()) return std::nullopt;
    RowBatch batch = std::move(batches_.front());
    batches_.pop_front();
    if (batch.table.rows() <= most) return batch;
    batches_.push_front(Slice(batch, most, batch.table.rows()));
    return Slice(batch, 0, most);
  }

 private:
  TableReader& reader_;
  std::deque<RowBatch> batches_;
};

// The first 1,000 rows, or fewer if they are very large. `first` is the first row.
absl::StatusOr<Table> PeekSample(RowQueue& rows, const Table& first) {
  size_t cells = 0;
  for (const auto& [name, column] : first.columns()) cells += column.width();
  ASSIGN_OR_RETURN(
      const std::vector<RowBatch> first_rows,
      rows.Peek(std::clamp<size_t>(kMostSampleBytes / sizeof(double) / cells, 1, kSampleRows)));
  std::vector<Table> parts;
  for (const RowBatch& batch : first_rows) parts.push_back(batch.table);
  ASSIGN_OR_RETURN(Table sample, Concatenate(parts));
  while (sample.rows() > 1 && sample.MemoryBytes() > kMostSampleBytes) {
    sample = sample.Slice(0, sample.rows() / 2);
  }
  return sample;
}

// A file is known by its header and first row alone, so that it stays the same producer however
// short it was when first streamed.
std::string DefaultProducer(const std::string& data, const std::vector<RowBatch>& first_rows) {
  if (data != "-" && !first_rows.empty()) {
    return absl::StrFormat("file-%016x", first_rows[0].hashes[0]);
  }
  return NewProducer("stdin");
}

// Only the columns that the model reads.
absl::StatusOr<Table> Narrow(const Table& table, const Signature& signature) {
  Schema fields = signature.inputs;
  for (const auto& [role, field] : signature.roles) {
    const Column* column = table.Find(field.name);
    if (column != nullptr && !std::ranges::contains(fields, field.name, &Field::name))
      fields.push_back({field.name, column->type(), column->width()});
  }
  ASSIGN_OR_RETURN(const Table bound, Bind(table, fields));
  const std::span<const NamedColumn> read = bound.columns().first(fields.size());
  return Table({read.begin(), read.end()});
}

// Adds up acknowledgements, which come on another thread, and reports refused rows.
class Tally {
 public:
  explicit Tally(const TableReader& reader) : reader_(reader) {}

  // Call before sending each batch.
  void Expect(const RowBatch& batch) {
    const std::lock_guard lock(mutex_);
    unacknowledged_.push_back(batch.places);
  }

  absl::Status Add(const Acknowledgement& acknowledgement) {
    const std::lock_guard lock(mutex_);
    if (unacknowledged_.empty()) return absl::InternalError("the server acknowledged too much");
    const Buffer<uint64_t> places = std::move(unacknowledged_.front());
    unacknowledged_.pop_front();
    for (const auto& [row, reason] : acknowledgement.refusals) {
      if (row >= places.size() || refusals_shown_ == kMostRefusalsShown) break;
      ++refusals_shown_;
      Note(absl::StrCat(reader_.Locate(places[row]), " was refused: ", reason));
    }
    result_.Add(acknowledgement);
    return absl::OkStatus();
  }

  std::string Progress() {
    const std::lock_guard lock(mutex_);
    std::string text = Count(result_.applied, "row") + " learned";
    for (const auto& [name, value] : result_.metrics.values) {
      if (name == "accuracy" || name == "rmse")
        absl::StrAppendFormat(&text, ", %s %.4g", name, value);
    }
    return text;
  }

  // Once the stream has ended.
  StreamResult Finish() {
    if (result_.refused > refusals_shown_) {
      Note(absl::StrCat("and ", Grouped(result_.refused - refusals_shown_), " more were refused"));
    }
    return result_;
  }
  bool all_acknowledged() const { return unacknowledged_.empty(); }

 private:
  const TableReader& reader_;
  std::mutex mutex_;
  std::deque<Buffer<uint64_t>> unacknowledged_;
  StreamResult result_;
  uint64_t refusals_shown_ = 0;
};

// One run of the command, once its data is open.
class StreamRun {
 public:
  StreamRun(const Arguments& arguments, TableReader& reader)
      : arguments_(arguments),
        source_(arguments.data == "-" ? "standard input" : arguments.data),
        reader_(reader),
        rows_(reader),
        tally_(reader) {}

  absl::Status Open(const Client& client, const ColumnUse& use, bool creates) {
    ASSIGN_OR_RETURN(const std::vector<RowBatch> first_rows, rows_.Peek(1));
    producer_ = arguments_.producer.empty() ? DefaultProducer(arguments_.data, first_rows)
                                            : arguments_.producer;
    UpdateOptions options = {.producer = producer_,
                             .recipe = arguments_.recipe,
                             .columns = use,
                             .late_labels = arguments_.late_labels};
    if (creates) {
      if (first_rows.empty()) return Invalid(source_, " has no rows to create the model from");
      ASSIGN_OR_RETURN(options.sample, PeekSample(rows_, first_rows[0].table));
    }
    ASSIGN_OR_RETURN(stream_, client.StreamUpdate(arguments_.model, options,
                                                  std::bind_front(&Tally::Add, &tally_)));
    const UpdateStart& start = stream_->start();
    if (creates) {
      Note(absl::StrCat("Created ", arguments_.model, ": ", start.signature.task, " by ",
                        start.recipe.learner, "."));
    }
    for (const std::string& note : start.notes) Note(note);
    return absl::OkStatus();
  }

  absl::Status PassRowsSentBefore() {
    const UpdateStart& start = stream_->start();
    if (start.rows == 0) return absl::OkStatus();
    for (uint64_t passed = 0; passed < start.rows;) {
      ASSIGN_OR_RETURN(const std::optional<RowBatch> batch, rows_.Take(start.rows - passed));
      if (!batch) return Mismatch(absl::StrCat("has only ", Count(passed, "row")));
      digest_.Add(batch->hashes);
      passed += batch->table.rows();
      ShowProgress("checking the rows sent before", reader_.fraction());
    }
    if (digest_.Hex() != start.cursor) return Mismatch("begins with other rows");
    const absl::StatusOr<std::vector<RowBatch>> rest = rows_.Peek(1);
    Note(rest.ok() && rest->empty()
             ? absl::StrCat("There is nothing to learn: all of ", source_,
                            " has already been sent to ", arguments_.model, ".")
             : absl::StrCat("Resuming after the ", Count(start.rows, "row"), " of ", source_,
                            " already sent to ", arguments_.model, "."));
    return absl::OkStatus();
  }

  absl::StatusOr<StreamResult> SendTheRest() {
    const absl::Status sent = SendBatches();
    // The rows before a bad one are still learned.
    absl::Status status = stream_->Finish();
    status.Update(sent);
    StreamResult result = tally_.Finish();
    if (!status.ok()) return Explain(status, result.applied);
    result.model = arguments_.model;
    result.producer = producer_;
    result.late_labels = arguments_.late_labels;
    result.duplicates += stream_->start().rows;
    result.position = std::max(result.position, stream_->start().position);
    return result;
  }

  // Whether the same command would carry on from where this run stops.
  bool resumable() const { return arguments_.data != "-" || !arguments_.producer.empty(); }

 private:
  absl::Status SendBatches() {
    while (true) {
      ASSIGN_OR_RETURN(std::optional<RowBatch> batch, rows_.Take(UINT64_MAX));
      if (!batch) return absl::OkStatus();
      if (!arguments_.late_labels) {
        ASSIGN_OR_RETURN(batch->table, Narrow(batch->table, stream_->start().signature));
      }
      const size_t rows = batch->table.rows();
      const size_t step = std::min(arguments_.batch_size > 0 ? arguments_.batch_size : rows,
                                   RowsPerMessage(batch->table));
      for (size_t begin = 0; begin < rows; begin += step) {
        const RowBatch part = Slice(*batch, begin, std::min(begin + step, rows));
        digest_.Add(part.hashes);
        tally_.Expect(part);
        RETURN_IF_ERROR(stream_->Send(part.table, digest_.Hex()));
        ShowProgress(tally_.Progress(), reader_.fraction());
      }
    }
  }

  absl::Status Mismatch(absl::string_view difference) const {
    return absl::FailedPreconditionError(absl::StrCat(
        "model ", Quoted(arguments_.model), " has had ", Count(stream_->start().rows, "row"),
        " from producer ", Quoted(producer_), ", but ", source_, " ", difference,
        ", so nothing was learned; to learn all of it as new data, give a new name with "
        "--producer"));
  }

  absl::Status Explain(const absl::Status& failure, uint64_t applied) const {
    return {
        failure.code(),
        absl::StrCat(failure.message(), "\n", tally_.all_acknowledged() ? "" : "at least ",
                     Count(applied, "row"), applied == 1 ? " was" : " were", " learned before this",
                     resumable() ? "; the same command resumes after them" : "")};
  }

  const Arguments& arguments_;
  const std::string source_;
  TableReader& reader_;
  RowQueue rows_;
  Tally tally_;
  Digest digest_;
  std::string producer_;
  std::unique_ptr<UpdateStream> stream_;
};

}  // namespace

absl::Status RunStream(const Client& client, const Arguments& arguments) {
  const absl::Time started = absl::Now();
  absl::StatusOr<ModelInfo> model = client.GetModel(arguments.model);
  if (arguments.late_labels || !absl::IsNotFound(model.status())) RETURN_IF_ERROR(model.status());
  if (arguments.late_labels) model->signature.inputs = {{kPredictionIdColumn, ColumnType::kText}};
  ReadOptions read = arguments.read;
  read.hash_rows = true;
  if (model.ok()) read.model = InputsAndRolesOf(*model, read.use.roles);
  ASSIGN_OR_RETURN(const OpenedData opened, OpenData(client, arguments.data, read));

  StreamRun run(arguments, *opened.reader);
  OnInterrupt(absl::StrCat("interrupted; the rows learned so far are kept",
                           run.resumable() ? ", and the same command resumes after them" : ""));
  RETURN_IF_ERROR(run.Open(client, opened.use, /*creates=*/!model.ok()));
  RETURN_IF_ERROR(run.PassRowsSentBefore());
  ASSIGN_OR_RETURN(StreamResult result, run.SendTheRest());
  result.seconds = absl::ToDoubleSeconds(absl::Now() - started);
  return Print<StreamResult>(arguments.json, result);
}

}  // namespace learnd::client
