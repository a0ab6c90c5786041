#pragma once

#include <grpcpp/impl/service_type.h>
#include <grpcpp/server_context.h>

#include "server/rpc/calls.h"

namespace learnd {

// The RPCs that the server answers. Adding one states what it needs of its caller, and its handler
// runs only for those who have that. An RPC that was not added is UNIMPLEMENTED.
//
// Every handler takes its request unparsed, so that a large one is parsed off gRPC's threads and a
// malformed one gets a clear error.
class MethodTable final : public grpc::Service {
 public:
  using Bytes = grpc::ByteBuffer;
  using Context = grpc::CallbackServerContext;
  using Call = const CallEnvironment&;

  using UnaryHandler = grpc::ServerUnaryReactor* (*)(Call, Context&, const Bytes& request,
                                                     Bytes& reply);
  using UploadHandler = grpc::ServerReadReactor<Bytes>* (*)(Call, Bytes& reply);
  using DownloadHandler = grpc::ServerWriteReactor<Bytes>* (*)(Call, const Bytes& request);
  using TwoWayHandler = PipelinedCall* (*)(Call);

  // Browsers speak HTTP/2 only over TLS, so only with `tls` must web pages be kept out.
  MethodTable(App& app, const Access& access, bool tls, ThreadPool& pool, OpenStreams& streams)
      : app_(app), access_(access), tls_(tls), pool_(pool), streams_(streams) {}

  // `path` is "/package.Service/Method". The shape of the call follows from the handler's type.
  void Add(const char* path, Need need, UnaryHandler handler);
  void Add(const char* path, Need need, UploadHandler handler);
  void Add(const char* path, Need need, DownloadHandler handler);
  void Add(const char* path, Need need, TwoWayHandler handler);

 private:
  template <class Reactor, class GrpcHandler, class Start>
  void Register(const char* path, Need need, grpc::internal::RpcMethod::RpcType type, Start start);
  absl::StatusOr<const Caller*> Admit(const Context& context, Need need) const;

  App& app_;
  const Access& access_;
  const bool tls_;
  ThreadPool& pool_;
  OpenStreams& streams_;
  int count_ = 0;
};

}  // namespace learnd
