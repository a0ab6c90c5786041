#pragma once

#include <grpcpp/impl/codegen/proto_utils.h>
#include <grpcpp/server_context.h>
#include <grpcpp/support/byte_buffer.h>
#include <grpcpp/support/server_callback.h>

#include <deque>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <set>

#include "core/data/status.h"
#include "server/app/access.h"
#include "server/runtime/clock.h"
#include "server/runtime/thread_pool.h"
#include "server/telemetry/telemetry.h"

// What every kind of call shares. gRPC's threads only ever do short work that does not wait for
// the disk; the rest goes to a pool. Requests on streams arrive unparsed, because gRPC would
// report one that it cannot parse as the end of the stream.

namespace learnd {

// A request up to this size takes less time to answer than to hand to another thread and back.
inline constexpr size_t kLargestInlineRequest = 64 << 10;

// Counts the end of a call, and gives its status in gRPC's terms.
grpc::Status EndCall(CallMetrics& metrics, const absl::Status& status);

// Consumes `bytes`.
absl::Status Parse(grpc::ByteBuffer& bytes, google::protobuf::Message& message);
grpc::ByteBuffer Serialize(const google::protobuf::Message& message);

class App;
class OpenStreams;
class PipelinedCall;

// What the handler of one call works with.
struct CallEnvironment {
  App& app;
  ThreadPool& pool;
  OpenStreams& streams;
  CallMetrics& metrics;
  const Caller& caller;

  // As Parse, and then refuses a `model` or `data` that is beyond the caller's limit on names. A
  // handler checks any other name itself.
  template <class Request>
  absl::Status Read(grpc::ByteBuffer& bytes, Request& request) const {
    RETURN_IF_ERROR(Parse(bytes, request));
    if constexpr (requires { request.model(); })
      RETURN_IF_ERROR(caller.CheckModel(request.model()));
    if constexpr (requires { request.data().dataset(); })
      RETURN_IF_ERROR(caller.CheckDataset(request.data().dataset()));
    return absl::OkStatus();
  }
};

// Has `answer` run on the pool, or else ends the unary call with OverloadedError.
void PostOrShed(const CallEnvironment& call, const grpc::ByteBuffer& request,
                grpc::ServerUnaryReactor& reactor, std::function<void()> answer);
absl::Status OverloadedError();

// A unary call that `answer` handles on the pool.
template <class Request, class Response>
grpc::ServerUnaryReactor* AnswerOnPool(
    const CallEnvironment& call, grpc::CallbackServerContext& context,
    const grpc::ByteBuffer& request, grpc::ByteBuffer& reply,
    std::function<absl::Status(const Request&, Response&)> answer) {
  grpc::ServerUnaryReactor* reactor = context.DefaultReactor();
  PostOrShed(call, request, *reactor,
             [call, reactor, bytes = request, &reply, answer = std::move(answer),
              stopwatch = Stopwatch()]() mutable {
               Request in;
               Response out;
               absl::Status status = call.Read(bytes, in);
               if (status.ok()) status = answer(in, out);
               if (status.ok()) reply = Serialize(out);
               call.metrics.Answered(stopwatch.Seconds());
               reactor->Finish(EndCall(call.metrics, status));
             });
  return reactor;
}

// The two-way streams that are open, so that a stopping server can ask them to end. Thread-safe.
class OpenStreams {
 public:
  static constexpr size_t kMost = 10'000;

  bool full();
  void Add(PipelinedCall* call);
  void Remove(PipelinedCall* call);
  // Also applies to streams that are added later.
  void Drain();

 private:
  std::mutex mutex_;
  std::set<PipelinedCall*> calls_;
  bool draining_ = false;
};

// A two-way stream whose requests are handled one at a time and may be answered later, in order.
// It reads ahead of the replies only so far, so a client that does not read is not served from
// memory without end. An error ends the call after the replies to all earlier requests.
class PipelinedCall : public grpc::ServerBidiReactor<grpc::ByteBuffer, grpc::ByteBuffer> {
 public:
  using Reply = std::function<void(absl::StatusOr<grpc::ByteBuffer>)>;

  explicit PipelinedCall(const CallEnvironment& call)
      : pool_(call.pool), streams_(call.streams), metrics_(call.metrics), caller_(call.caller) {}

  // Begins reading. The call deletes itself when it is over.
  PipelinedCall* Start();
  // Reads no more, answers what was read, and ends with UNAVAILABLE.
  void Drain();

 protected:
  const Caller& caller() const { return caller_; }

  // Whether Handle would be short and would not wait for the disk.
  virtual bool IsQuick(const grpc::ByteBuffer& request) = 0;
  virtual void Handle(grpc::ByteBuffer& request) = 0;

  // In Handle: takes the next place in the order of replies. The result must be called exactly
  // once, from any thread.
  Reply Promise();
  // In a Handle that was quick: has `rest` run on the pool before the next request is handled.
  void Continue(std::function<void()> rest) { rest_ = std::move(rest); }

 private:
  struct Slot {
    Stopwatch since_read;
    size_t bytes = 0;  // Of the request, and then of the reply.
    std::optional<absl::StatusOr<grpc::ByteBuffer>> reply;
  };

  void OnReadDone(bool ok) final;
  void OnWriteDone(bool ok) final;
  void OnDone() final;
  void HandleRequest();
  void Stop(const absl::Status& status);
  void Advance();

  ThreadPool& pool_;
  OpenStreams& streams_;
  CallMetrics& metrics_;
  const Caller& caller_;
  grpc::ByteBuffer request_;
  size_t request_bytes_ = 0;
  Stopwatch since_read_;
  std::function<void()> rest_;

  std::mutex mutex_;
  std::deque<Slot> slots_;
  size_t bytes_ahead_ = 0;
  bool reading_ = false;
  bool handling_ = false;
  bool writing_ = false;
  bool stopped_ = false;  // Nothing more is read.
  bool broken_ = false;   // Nothing more is written.
  bool finished_ = false;
  absl::Status status_;
};

// A stream of requests with one reply. `step` runs on the pool for each request, and gives the
// reply once it has seen the last.
using UploadStep =
    std::function<absl::StatusOr<std::optional<grpc::ByteBuffer>>(grpc::ByteBuffer&)>;
grpc::ServerReadReactor<grpc::ByteBuffer>* StartUpload(ThreadPool& pool, CallMetrics& metrics,
                                                       grpc::ByteBuffer& reply, UploadStep step);

// A stream of replies. `step` runs on the pool for each, and gives nothing after the last.
using DownloadStep = std::function<absl::StatusOr<std::optional<grpc::ByteBuffer>>()>;
grpc::ServerWriteReactor<grpc::ByteBuffer>* StartDownload(ThreadPool& pool, CallMetrics& metrics,
                                                          DownloadStep step);

}  // namespace learnd
