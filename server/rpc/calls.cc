#include "server/rpc/calls.h"

#include <google/protobuf/message.h>

#include <algorithm>

namespace learnd {
namespace {

// Enough to keep the log's commits large, and each stream's memory small.
constexpr size_t kMostRequestsAhead = 1024;
constexpr size_t kMostBytesAhead = 8 << 20;

using Traits = grpc::SerializationTraits<google::protobuf::Message>;

class Upload final : public grpc::ServerReadReactor<grpc::ByteBuffer> {
 public:
  Upload(ThreadPool& pool, CallMetrics& metrics, grpc::ByteBuffer& reply, UploadStep step)
      : pool_(pool), metrics_(metrics), reply_(reply), step_(std::move(step)) {
    StartRead(&request_);
  }

 private:
  void OnReadDone(bool ok) override {
    pool_.Post([this, ok] {
      auto reply =
          ok ? step_(request_)
             : Invalid("the upload ended with no message that sets `last`; nothing was stored");
      if (reply.ok() && !*reply) return StartRead(&request_);
      if (reply.ok()) reply_.Swap(&**reply);
      step_ = nullptr;
      metrics_.Answered(stopwatch_.Seconds());
      Finish(EndCall(metrics_, reply.status()));
    });
  }
  void OnDone() override { delete this; }

  ThreadPool& pool_;
  CallMetrics& metrics_;
  grpc::ByteBuffer& reply_;
  UploadStep step_;
  grpc::ByteBuffer request_;
  Stopwatch stopwatch_;
};

class Download final : public grpc::ServerWriteReactor<grpc::ByteBuffer> {
 public:
  Download(ThreadPool& pool, CallMetrics& metrics, DownloadStep step)
      : pool_(pool), metrics_(metrics), step_(std::move(step)) {}

  void OnWriteDone(bool ok) override {
    pool_.Post([this, ok] {
      auto reply = ok ? step_() : absl::CancelledError("the caller went away");
      if (reply.ok() && *reply) {
        reply_.Swap(&**reply);
        return StartWrite(&reply_);
      }
      step_ = nullptr;
      metrics_.Answered(stopwatch_.Seconds());
      Finish(EndCall(metrics_, reply.status()));
    });
  }

 private:
  void OnDone() override { delete this; }

  ThreadPool& pool_;
  CallMetrics& metrics_;
  DownloadStep step_;
  grpc::ByteBuffer reply_;
  Stopwatch stopwatch_;
};

}  // namespace

grpc::Status EndCall(CallMetrics& metrics, const absl::Status& status) {
  // The message travels escaped in metadata, of which clients accept 8 KiB.
  constexpr size_t kLongestMessage = 2000;
  metrics.Ended(status.code());
  if (status.ok()) return grpc::Status::OK;
  return {static_cast<grpc::StatusCode>(status.raw_code()),
          std::string(status.message().substr(0, kLongestMessage))};
}

absl::Status Parse(grpc::ByteBuffer& bytes, google::protobuf::Message& message) {
  if (Traits::Deserialize(&bytes, &message).ok()) return absl::OkStatus();
  return Invalid("the request is not a valid ", message.GetTypeName(),
                 "; text that is not UTF-8 is the usual cause");
}

grpc::ByteBuffer Serialize(const google::protobuf::Message& message) {
  grpc::Slice slice(message.ByteSizeLong());
  message.SerializeWithCachedSizesToArray(const_cast<uint8_t*>(slice.begin()));
  return {&slice, 1};
}

absl::Status OverloadedError() {
  return absl::ResourceExhaustedError("the server is overloaded and did nothing; try again soon");
}

void PostOrShed(const CallEnvironment& call, const grpc::ByteBuffer& request,
                grpc::ServerUnaryReactor& reactor, std::function<void()> answer) {
  // Small requests are bounded by their number, and so get by while large ones are refused.
  const size_t bytes = request.Length() > kLargestInlineRequest ? request.Length() : 0;
  if (call.pool.TryPost(std::move(answer), bytes)) return;
  reactor.Finish(EndCall(call.metrics, OverloadedError()));
}

bool OpenStreams::full() {
  const std::lock_guard lock(mutex_);
  return calls_.size() >= kMost;
}

void OpenStreams::Add(PipelinedCall* call) {
  const std::lock_guard lock(mutex_);
  calls_.insert(call);
  if (draining_) call->Drain();
}

void OpenStreams::Remove(PipelinedCall* call) {
  const std::lock_guard lock(mutex_);
  calls_.erase(call);
}

void OpenStreams::Drain() {
  const std::lock_guard lock(mutex_);
  draining_ = true;
  for (PipelinedCall* call : calls_) call->Drain();
}

PipelinedCall* PipelinedCall::Start() {
  streams_.Add(this);
  const std::lock_guard lock(mutex_);
  Advance();
  return this;
}

void PipelinedCall::Drain() {
  const std::lock_guard lock(mutex_);
  Stop(absl::UnavailableError("the server is stopping; reconnect and send what has no reply"));
  Advance();
}

PipelinedCall::Reply PipelinedCall::Promise() {
  const std::lock_guard lock(mutex_);
  Slot& slot = slots_.emplace_back(since_read_, std::exchange(request_bytes_, 0));
  bytes_ahead_ += slot.bytes;
  return [this, &slot](absl::StatusOr<grpc::ByteBuffer> reply) {
    metrics_.Answered(slot.since_read.Seconds());
    const std::lock_guard reply_lock(mutex_);
    // A reply that waits for a slow reader takes memory as its request did.
    const size_t bytes = reply.ok() ? reply->Length() : 0;
    bytes_ahead_ += bytes - std::exchange(slot.bytes, bytes);
    stopped_ |= !reply.ok();
    slot.reply = std::move(reply);
    Advance();
  };
}

void PipelinedCall::OnReadDone(bool ok) {
  {
    const std::lock_guard lock(mutex_);
    reading_ = false;
    const absl::Status allowed = ok ? caller_.CheckStillValid() : absl::OkStatus();
    if (!ok || stopped_ || !allowed.ok()) {
      Stop(allowed);
      return Advance();
    }
    handling_ = true;
  }
  since_read_ = {};
  request_bytes_ = request_.Length();
  if (IsQuick(request_)) return HandleRequest();
  pool_.Post([this] { HandleRequest(); });
}

void PipelinedCall::HandleRequest() {
  Handle(request_);
  const auto handled = [this] {
    const std::lock_guard lock(mutex_);
    handling_ = false;
    Advance();
  };
  if (rest_ == nullptr) return handled();
  pool_.Post([handled, rest = std::exchange(rest_, nullptr)] {
    rest();
    handled();
  });
}

void PipelinedCall::OnWriteDone(bool ok) {
  const std::lock_guard lock(mutex_);
  writing_ = false;
  bytes_ahead_ -= slots_.front().bytes;
  slots_.pop_front();
  if (!ok) {
    Stop(absl::CancelledError("the caller went away"));
    broken_ = true;
  }
  Advance();
}

void PipelinedCall::OnDone() {
  streams_.Remove(this);
  {
    const std::lock_guard finisher_has_left(mutex_);
  }
  delete this;
}

void PipelinedCall::Stop(const absl::Status& status) {
  if (!std::exchange(stopped_, true)) status_ = status;
}

// Needs the lock. gRPC runs no reaction from inside these calls.
void PipelinedCall::Advance() {
  if (finished_) return;
  while (!writing_ && !slots_.empty() && slots_.front().reply) {
    const absl::StatusOr<grpc::ByteBuffer>& reply = *slots_.front().reply;
    if (!broken_ && reply.ok()) {
      writing_ = true;
      StartWrite(&*reply);
      break;
    }
    if (!std::exchange(broken_, true)) status_ = reply.status();
    slots_.pop_front();
  }
  if (stopped_) {
    finished_ = !handling_ && slots_.empty();
    if (finished_) Finish(EndCall(metrics_, status_));
  } else if (!reading_ && !handling_ && slots_.size() < kMostRequestsAhead &&
             bytes_ahead_ < kMostBytesAhead) {
    reading_ = true;
    StartRead(&request_);
  }
}

grpc::ServerReadReactor<grpc::ByteBuffer>* StartUpload(ThreadPool& pool, CallMetrics& metrics,
                                                       grpc::ByteBuffer& reply, UploadStep step) {
  return new Upload(pool, metrics, reply, std::move(step));
}

grpc::ServerWriteReactor<grpc::ByteBuffer>* StartDownload(ThreadPool& pool, CallMetrics& metrics,
                                                          DownloadStep step) {
  auto* download = new Download(pool, metrics, std::move(step));
  download->OnWriteDone(true);
  return download;
}

}  // namespace learnd
