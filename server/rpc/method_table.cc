#include "server/rpc/method_table.h"

#include <grpcpp/impl/codegen/server_callback_handlers.h>

#include <cstring>

#include "server/app/app.h"

// This registers methods as gRPC's generated code does, which has no place for a common check.

namespace learnd {
namespace {

using Bytes = grpc::ByteBuffer;
using grpc::internal::RpcMethod;

template <class Reactor>
class Refusal final : public Reactor {
 public:
  explicit Refusal(const grpc::Status& status) { this->Finish(status); }
  void OnDone() override { delete this; }
};

}  // namespace

absl::StatusOr<const Caller*> MethodTable::Admit(const Context& context, Need need) const {
  // gRPC builds the map of metadata only when it is asked for.
  if (!access_.needs_tokens()) {
    if (tls_ && context.client_metadata().contains("origin"))
      return absl::PermissionDeniedError("web pages may not call this server");
    return access_.Admit("", need);
  }
  const auto& metadata = context.client_metadata();
  const auto header = metadata.find("authorization");
  if (header == metadata.end()) return access_.Admit("", need);
  return access_.Admit({header->second.data(), header->second.size()}, need);
}

template <class Reactor, class GrpcHandler, class Start>
void MethodTable::Register(const char* path, Need need, RpcMethod::RpcType type, Start start) {
  CallMetrics& metrics = app_.telemetry().Call(std::strrchr(path, '/') + 1);
  AddMethod(new grpc::internal::RpcServiceMethod(path, type, nullptr));
  MarkMethodRawCallback(
      count_++, new GrpcHandler([this, need, type, &metrics, start](Context* context,
                                                                    auto*... rest) -> Reactor* {
        const absl::StatusOr<const Caller*> caller = Admit(*context, need);
        if (!caller.ok()) return new Refusal<Reactor>(EndCall(metrics, caller.status()));
        if (type != RpcMethod::NORMAL_RPC && (pool_.overloaded() || streams_.full())) {
          return new Refusal<Reactor>(EndCall(metrics, OverloadedError()));
        }
        return start({app_, pool_, streams_, metrics, **caller}, *context, *rest...);
      }));
}

void MethodTable::Add(const char* path, Need need, UnaryHandler handler) {
  Register<grpc::ServerUnaryReactor, grpc::internal::CallbackUnaryHandler<Bytes, Bytes>>(
      path, need, RpcMethod::NORMAL_RPC, handler);
}

void MethodTable::Add(const char* path, Need need, UploadHandler handler) {
  Register<grpc::ServerReadReactor<Bytes>,
           grpc::internal::CallbackClientStreamingHandler<Bytes, Bytes>>(
      path, need, RpcMethod::CLIENT_STREAMING,
      [handler](Call call, Context&, Bytes& reply) { return handler(call, reply); });
}

void MethodTable::Add(const char* path, Need need, DownloadHandler handler) {
  Register<grpc::ServerWriteReactor<Bytes>,
           grpc::internal::CallbackServerStreamingHandler<Bytes, Bytes>>(
      path, need, RpcMethod::SERVER_STREAMING,
      [handler](Call call, Context&, const Bytes& request) { return handler(call, request); });
}

void MethodTable::Add(const char* path, Need need, TwoWayHandler handler) {
  Register<grpc::ServerBidiReactor<Bytes, Bytes>,
           grpc::internal::CallbackBidiHandler<Bytes, Bytes>>(
      path, need, RpcMethod::BIDI_STREAMING,
      [handler](Call call, Context&) { return handler(call); });
}

}  // namespace learnd
