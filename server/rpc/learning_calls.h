#pragma once

#include <grpcpp/server_context.h>

#include "server/app/app.h"
#include "server/rpc/calls.h"

// The calls that predict, learn from a stream or follow a job.

namespace learnd {

grpc::ServerUnaryReactor* StartPredict(const CallEnvironment& call,
                                       grpc::CallbackServerContext& context,
                                       const grpc::ByteBuffer& request, grpc::ByteBuffer& reply);
PipelinedCall* StartStreamPredict(const CallEnvironment& call);
PipelinedCall* StartStreamUpdate(const CallEnvironment& call);

// Follows the job whose id `find_job` gives. That runs on the pool.
grpc::ServerWriteReactor<grpc::ByteBuffer>* StartJobWatch(
    const CallEnvironment& call, std::function<absl::StatusOr<uint64_t>()> find_job);

}  // namespace learnd
