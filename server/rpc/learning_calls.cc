#include "server/rpc/learning_calls.h"

#include <google/protobuf/arena.h>

#include "proto/table_codec.h"
#include "proto/wire_rows.h"
#include "server/app/names.h"
#include "server/rpc/messages.h"
#include "server/rpc/unary_prediction.h"

namespace learnd {
namespace {

using google::protobuf::Arena;

// A request and its reply, which for a few rows need no memory but this.
class PredictExchange {
 public:
  v1::PredictRequest& request() { return request_; }
  absl::Status ReadUnchecked(grpc::ByteBuffer& bytes) {
    if (bytes.Valid()) {
      grpc::ProtoBufferReader reader(&bytes);
      has_wire_rows_ = wire_rows_.Parse(reader, request_);
    }
    return has_wire_rows_ ? absl::OkStatus() : Parse(bytes, request_);
  }
  absl::Status Read(const CallEnvironment& call, grpc::ByteBuffer& bytes) {
    RETURN_IF_ERROR(ReadUnchecked(bytes));
    return call.caller.CheckModel(request_.model());
  }
  std::shared_ptr<ServedModel> FindLoaded(App& app) const {
    if (request_.top() > 0) return nullptr;  // Ranking is too slow for gRPC's own threads.
    if (request_.keep()) return nullptr;     // Keeping waits for the disk.
    return app.models().FindLoaded(request_.model(), request_.min_position());
  }

  // With a null `model`, loads it.
  absl::StatusOr<grpc::ByteBuffer> Answer(App& app, std::shared_ptr<ServedModel> model) {
    if (model == nullptr) {
      ASSIGN_OR_RETURN(model, LoadModel(app, request_.model(), request_.min_position()));
    }
    const absl::StatusOr<Table> rows =
        has_wire_rows_ ? wire_rows_.Decode() : DecodeTable(request_.table(), nullptr);
    RETURN_IF_ERROR(AboutModel(model->name(), rows.status()));
    ASSIGN_OR_RETURN(const Prediction prediction,
                     Predict(app, *model, *rows,
                             {request_.min_position(), request_.interval(), request_.explain(),
                              request_.top(), request_.keep()}));
    auto& reply = *Arena::CreateMessage<v1::PredictResponse>(&arena_);
    Encode(prediction.state, *reply.mutable_state());
    const auto encode =
        has_wire_rows_ || !request_.table().rows().empty() ? EncodeRows : EncodeColumns;
    encode(prediction.table, *reply.mutable_table());
    return Serialize(reply);
  }

 private:
  alignas(8) char first_block_[16 << 10];
  Arena arena_{first_block_, sizeof(first_block_)};
  v1::PredictRequest& request_ = *Arena::CreateMessage<v1::PredictRequest>(&arena_);
  WireRows wire_rows_;
  bool has_wire_rows_ = false;
};

class StreamPredictCall final : public PipelinedCall {
 public:
  explicit StreamPredictCall(const CallEnvironment& call) : PipelinedCall(call), app_(call.app) {}

 private:
  bool IsQuick(const grpc::ByteBuffer& request) override {
    return request.Length() <= kLargestInlineRequest;
  }

  void Handle(grpc::ByteBuffer& bytes) override {
    const std::shared_ptr exchange = std::make_shared_for_overwrite<PredictExchange>();
    const size_t length = bytes.Length();
    const Reply reply = Promise();
    if (absl::Status parsed = exchange->ReadUnchecked(bytes); !parsed.ok()) return reply(parsed);
    if (!exchange->request().model().empty()) model_ = exchange->request().model();
    exchange->request().set_model(model_);
    if (absl::Status allowed = caller().CheckModel(model_); !allowed.ok()) return reply(allowed);
    const std::shared_ptr<ServedModel> loaded = exchange->FindLoaded(app_);
    if (loaded != nullptr && (length > kLargestInlineRequest || AnswersQuickly(*loaded, length))) {
      return reply(exchange->Answer(app_, loaded));
    }
    Continue([this, exchange, reply, loaded] { reply(exchange->Answer(app_, loaded)); });
  }

  App& app_;
  std::string model_;
};

class StreamUpdateCall final : public PipelinedCall {
 public:
  explicit StreamUpdateCall(const CallEnvironment& call) : PipelinedCall(call), app_(call.app) {}

 private:
  bool IsQuick(const grpc::ByteBuffer& request) override {
    return session_ && !session_->late_labels() && request.Length() <= kLargestInlineRequest;
  }

  void Handle(grpc::ByteBuffer& bytes) override {
    // The features may share cells with the message until they are learned.
    const auto message = std::make_shared<v1::StreamUpdateRequest>();
    if (absl::Status parsed = Parse(bytes, *message); !parsed.ok()) return Promise()(parsed);
    if (message->has_open() || !session_) {
      absl::StatusOr<grpc::ByteBuffer> opened = Open(*message);
      const bool failed = !opened.ok();
      Promise()(std::move(opened));
      if (failed) return;
    }
    if (!message->has_batch()) return;
    const Reply reply = Promise();
    if (absl::Status started = Update(message, reply); !started.ok()) reply(started);
  }

  absl::StatusOr<grpc::ByteBuffer> Open(const v1::StreamUpdateRequest& message) {
    if (session_ || !message.has_open())
      return Invalid("the first message, and no other, must have `open`");
    RETURN_IF_ERROR(caller().CheckModel(message.open().model()));
    ASSIGN_OR_RETURN(OpenRequest request, DecodeOpen(message));
    request.actor = caller().name();
    ASSIGN_OR_RETURN(session_, UpdateSession::Open(app_, request));
    v1::StreamUpdateResponse response;
    Encode(*session_, *response.mutable_opened());
    return Serialize(response);
  }

  absl::Status Update(const std::shared_ptr<const v1::StreamUpdateRequest>& message,
                      const Reply& reply) {
    const v1::StreamUpdateRequest::Batch& batch = message->batch();
    const absl::StatusOr<Table> rows = DecodeTable(batch.table(), message);
    RETURN_IF_ERROR(AboutModel(session_->model().name(), rows.status()));
    return session_->Update(batch.sequence(), batch.cursor(), *rows,
                            [reply](const absl::StatusOr<Acknowledgement>& acknowledgement) {
                              if (!acknowledgement.ok()) return reply(acknowledgement.status());
                              v1::StreamUpdateResponse response;
                              Encode(*acknowledgement, *response.mutable_acknowledgement());
                              reply(Serialize(response));
                            });
  }

  App& app_;
  std::optional<UpdateSession> session_;
};

// Sends the latest state of a job whenever the last has gone out, so a slow reader skips some.
class JobWatch final : public grpc::ServerWriteReactor<grpc::ByteBuffer> {
 public:
  static JobWatch* Start(const CallEnvironment& call,
                         std::function<absl::StatusOr<uint64_t>()> find_job) {
    const auto watch = std::make_shared<JobWatch>(call.metrics);
    watch->self_ = watch;
    watch->watcher_ = [weak = std::weak_ptr(watch)](const JobRecord& job) {
      if (const auto alive = weak.lock()) alive->Show(job);
    };
    call.pool.Post([&jobs = call.app.jobs(), watch, find_job = std::move(find_job)] {
      const absl::StatusOr<uint64_t> id = find_job();
      const absl::Status status =
          id.ok() ? jobs.Watch(*id, {watch, &watch->watcher_}) : id.status();
      if (!status.ok()) watch->End(status);
    });
    return watch.get();
  }

  explicit JobWatch(CallMetrics& metrics) : metrics_(metrics) {}

 private:
  void Show(const JobRecord& job) {
    const std::lock_guard lock(mutex_);
    if (outcome_) return;
    Encode(job, next_.emplace());
    if (job.phase == JobRecord::Phase::kEnded) outcome_ = job.outcome;
    Advance();
  }

  void End(const absl::Status& status) {
    const std::lock_guard lock(mutex_);
    if (!outcome_) outcome_ = status;
    Advance();
  }

  void OnWriteDone(bool ok) override {
    const std::lock_guard lock(mutex_);
    writing_ = false;
    if (!ok) {
      next_.reset();
      outcome_ = absl::CancelledError("the caller went away");
    }
    Advance();
  }

  void OnCancel() override { End(absl::CancelledError("the caller went away")); }

  void OnDone() override {
    const std::shared_ptr<JobWatch> last = std::move(self_);
    const std::lock_guard finisher_has_left(mutex_);
  }

  void Advance() {
    if (writing_ || finished_) return;
    if (next_) {
      sent_ = Serialize(*std::exchange(next_, std::nullopt));
      writing_ = true;
      StartWrite(&sent_);
    } else if (outcome_) {
      finished_ = true;
      Finish(EndCall(metrics_, *outcome_));
    }
  }

  CallMetrics& metrics_;
  std::shared_ptr<JobWatch> self_;
  JobQueue::Watcher watcher_;
  std::mutex mutex_;
  std::optional<v1::Job> next_;
  grpc::ByteBuffer sent_;
  std::optional<absl::Status> outcome_;
  bool writing_ = false;
  bool finished_ = false;
};

}  // namespace

grpc::ServerUnaryReactor* StartPredict(const CallEnvironment& call,
                                       grpc::CallbackServerContext& context,
                                       const grpc::ByteBuffer& request, grpc::ByteBuffer& reply) {
  return StartUnaryPrediction<PredictExchange>(call, context, request, reply);
}

PipelinedCall* StartStreamPredict(const CallEnvironment& call) {
  return (new StreamPredictCall(call))->Start();
}

PipelinedCall* StartStreamUpdate(const CallEnvironment& call) {
  return (new StreamUpdateCall(call))->Start();
}

grpc::ServerWriteReactor<grpc::ByteBuffer>* StartJobWatch(
    const CallEnvironment& call, std::function<absl::StatusOr<uint64_t>()> find_job) {
  return JobWatch::Start(call, std::move(find_job));
}

}  // namespace learnd
