// The client's two-way streams, and Predict, which uses one for large tables.

#include <algorithm>
#include <condition_variable>
#include <mutex>
#include <thread>

#include "client/client.h"
#include "client/connection.h"
#include "client/messages.h"
#include "core/data/builders.h"
#include "core/data/concatenate.h"
#include "core/data/groups.h"
#include "core/data/status.h"
#include "proto/table_codec.h"

namespace learnd::client {
namespace {

constexpr size_t kPredictWindow = 8;
// Bounds a reply, which holds a probability for each row and label.
constexpr size_t kMostRowsToPredict = 4096;

// A call in which each request gets one reply, in order. The caller's thread writes; another reads.
template <class Request, class Response>
class Exchange {
 public:
  using Stream = grpc::ClientReaderWriter<Request, Response>;
  using Method = std::unique_ptr<Stream> (v1::Learnd::Stub::*)(grpc::ClientContext*);
  using Handler = std::function<absl::Status(std::shared_ptr<const Response>)>;

  Exchange(std::shared_ptr<const Connection> connection, Method method, size_t window,
           Handler handler)
      : connection_(std::move(connection)),
        stream_((connection_->stub().*method)(&context_)),
        window_(std::max<size_t>(1, window)),
        handler_(std::move(handler)),
        reader_([this] { ReadReplies(); }) {}

  ~Exchange() {
    context_.TryCancel();
    Finish().IgnoreError();
  }

  absl::Status Send(const Request& request) {
    if (AwaitUnansweredBelow(window_)) {
      ++sent_;
      if (stream_->Write(request)) return absl::OkStatus();
    }
    return Failure();
  }

  // Returns once the handler has seen a reply to every request so far.
  absl::Status Drain() { return AwaitUnansweredBelow(1) ? absl::OkStatus() : Failure(); }

  absl::Status Finish() {
    if (!reader_.joinable()) return status_;
    stream_->WritesDone();
    reader_.join();
    status_.Update(connection_->Translate(stream_->Finish()));
    if (answered_ < sent_) {
      status_.Update(
          absl::UnavailableError("the server ended the stream with requests unanswered"));
    }
    return status_;
  }

 private:
  // False if the call has ended.
  bool AwaitUnansweredBelow(size_t limit) {
    std::unique_lock lock(mutex_);
    changed_.wait(lock, [&] { return ended_ || sent_ < answered_ + limit; });
    return !ended_;
  }

  absl::Status Failure() {
    RETURN_IF_ERROR(Finish());
    return absl::FailedPreconditionError("the stream has ended");
  }

  void ReadReplies() {
    for (bool open = true; open;) {
      auto reply = std::make_shared<Response>();
      open = stream_->Read(reply.get());
      if (open) status_ = handler_(std::move(reply));
      if (!status_.ok()) {
        context_.TryCancel();
        open = false;
      }
      const std::lock_guard lock(mutex_);
      answered_ += open ? 1 : 0;
      ended_ = !open;
      changed_.notify_one();
    }
  }

  std::shared_ptr<const Connection> connection_;
  grpc::ClientContext context_;
  std::unique_ptr<Stream> stream_;
  size_t window_;
  Handler handler_;
  absl::Status status_;  // The reader's until it is joined.
  size_t sent_ = 0;
  std::mutex mutex_;
  std::condition_variable changed_;
  size_t answered_ = 0;
  bool ended_ = false;
  std::thread reader_;
};

v1::PredictRequest MakePredictRequest(const std::string& model, const Table& rows,
                                      const PredictOptions& options) {
  v1::PredictRequest request;
  request.set_model(model);
  request.set_min_position(options.min_position);
  request.set_interval(options.interval);
  request.set_explain(options.explain);
  request.set_top(options.top);
  request.set_keep(options.keep);
  EncodeColumns(rows, *request.mutable_table());
  return request;
}

size_t RowsPerPrediction(const Table& rows) {
  return std::min(RowsPerMessage(rows), kMostRowsToPredict);
}

class PipelinedPredictions : public PredictStream {
 public:
  PipelinedPredictions(std::shared_ptr<const Connection> connection, std::string model,
                       const PredictOptions& options, Client::PredictionHandler handler)
      : model_(std::move(model)),
        options_(options),
        cutter_(options.group_column),
        exchange_(std::move(connection), &v1::Learnd::Stub::StreamPredict, kPredictWindow,
                  [handler = std::move(handler)](const auto& reply) -> absl::Status {
                    ASSIGN_OR_RETURN(const Prediction prediction, Decode(reply));
                    return handler(prediction);
                  }) {}

  absl::Status Send(const Table& rows) override {
    return SendEach(cutter_.Add(rows, RowsPerPrediction(rows)));
  }
  absl::Status Finish() override {
    RETURN_IF_ERROR(SendEach(cutter_.Finish()));
    return exchange_.Finish();
  }

 private:
  absl::Status SendEach(const absl::StatusOr<std::vector<Table>>& pieces) {
    RETURN_IF_ERROR(pieces.status());
    for (const Table& piece : *pieces) {
      RETURN_IF_ERROR(exchange_.Send(MakePredictRequest(model_, piece, options_)));
    }
    return absl::OkStatus();
  }

  std::string model_;
  PredictOptions options_;
  GroupCutter cutter_;
  Exchange<v1::PredictRequest, v1::PredictResponse> exchange_;
};

class WindowedUpdates : public UpdateStream {
 public:
  WindowedUpdates(std::shared_ptr<const Connection> connection, size_t window,
                  Client::AcknowledgementHandler handler)
      : handler_(std::move(handler)),
        exchange_(std::move(connection), &v1::Learnd::Stub::StreamUpdate, window,
                  [this](const auto& reply) { return Receive(*reply); }) {}

  absl::Status Open(const std::string& model, const UpdateOptions& options) {
    v1::StreamUpdateRequest request;
    auto& open = *request.mutable_open();
    open.set_model(model);
    open.set_producer(options.producer);
    open.set_late_labels(options.late_labels);
    Encode(options.recipe, *open.mutable_recipe());
    EncodeColumnUse(options.columns, *open.mutable_columns());
    if (const Table& sample = options.sample; sample.rows() > 0) {
      EncodeColumns(sample.Slice(0, std::min(sample.rows(), kSampleRows)), *open.mutable_sample());
    }
    RETURN_IF_ERROR(exchange_.Send(request));
    RETURN_IF_ERROR(exchange_.Drain());
    sequence_ = start_.next_sequence;
    return absl::OkStatus();
  }

  const UpdateStart& start() const override { return start_; }

  absl::Status Send(const Table& rows, const std::string& cursor) override {
    v1::StreamUpdateRequest request;
    auto& batch = *request.mutable_batch();
    batch.set_sequence(sequence_++);
    batch.set_cursor(cursor);
    EncodeColumns(rows, *batch.mutable_table());
    return exchange_.Send(request);
  }

  absl::Status Finish() override { return exchange_.Finish(); }

 private:
  absl::Status Receive(const v1::StreamUpdateResponse& reply) {
    if (reply.has_opened()) {
      ASSIGN_OR_RETURN(start_, Decode(reply.opened()));
      return absl::OkStatus();
    }
    return handler_ ? handler_(Decode(reply.acknowledgement())) : absl::OkStatus();
  }

  Client::AcknowledgementHandler handler_;
  UpdateStart start_;
  uint64_t sequence_ = 0;
  Exchange<v1::StreamUpdateRequest, v1::StreamUpdateResponse> exchange_;
};

// `part` with each named vector laid out as in `last`: a live head may gain labels between replies.
Table AlignLabels(const Table& part, const Table& last) {
  std::vector<NamedColumn> columns(part.columns().begin(), part.columns().end());
  for (auto& [name, column] : columns) {
    const Column* model = last.Find(name);
    if (column.type() != ColumnType::kVector || model == nullptr) continue;
    const Strings& labels = model->element_names();
    if (std::ranges::equal(labels, column.element_names())) continue;
    const Dictionary known(column.element_names().span());
    std::vector<double> values(column.rows() * labels.size());
    for (size_t label = 0; label < labels.size(); ++label) {
      const int32_t element = known.Find(labels[label]);
      for (size_t row = 0; element != kMissingCode && row < column.rows(); ++row) {
        values[row * labels.size() + label] = column.number(row, element);
      }
    }
    column = Column::Vectors(Buffer<double>(std::move(values)), labels.size(), labels);
  }
  return Table(std::move(columns));
}

}  // namespace

absl::StatusOr<Prediction> Client::Predict(const std::string& model, const Table& rows,
                                           const PredictOptions& options) const {
  ASSIGN_OR_RETURN(const std::vector<Table> pieces,
                   GroupCutter(options.group_column).Add(rows, RowsPerPrediction(rows)));
  const size_t first_rows = pieces.empty() ? rows.rows() : pieces[0].rows();
  const bool whole = first_rows == rows.rows();
  grpc::ClientContext context;
  const auto reply = std::make_shared<v1::PredictResponse>();
  RETURN_IF_ERROR(connection_->Translate(connection_->stub().Predict(
      &context, MakePredictRequest(model, whole ? rows : rows.Slice(0, first_rows), options),
      reply.get())));
  ASSIGN_OR_RETURN(Prediction result, Decode(reply));
  if (whole) return result;

  const std::string pinned = result.state.version == 0
                                 ? model
                                 : absl::StrCat(result.state.name, "@", result.state.version);
  std::vector<Table> parts = {result.table};
  const auto stream = StreamPredict(pinned, options, [&](const Prediction& part) {
    result.state = part.state;
    parts.push_back(part.table);
    return absl::OkStatus();
  });
  RETURN_IF_ERROR(stream->Send(rows.Slice(first_rows, rows.rows())));
  RETURN_IF_ERROR(stream->Finish());
  for (Table& part : parts) part = AlignLabels(part, parts.back());
  ASSIGN_OR_RETURN(result.table, Concatenate(parts));
  return result;
}

std::unique_ptr<PredictStream> Client::StreamPredict(const std::string& model,
                                                     const PredictOptions& options,
                                                     PredictionHandler handler) const {
  return std::make_unique<PipelinedPredictions>(connection_, model, options, std::move(handler));
}

absl::StatusOr<std::unique_ptr<UpdateStream>> Client::StreamUpdate(
    const std::string& model, const UpdateOptions& options, AcknowledgementHandler handler) const {
  auto stream = std::make_unique<WindowedUpdates>(connection_, options.window, std::move(handler));
  RETURN_IF_ERROR(stream->Open(model, options));
  return stream;
}

}  // namespace learnd::client
