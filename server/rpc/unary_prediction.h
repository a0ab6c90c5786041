#pragma once

#include "server/app/app.h"
#include "server/app/shared_batch.h"
#include "server/rpc/calls.h"

// How a unary prediction is answered, in either protocol.

namespace learnd {

// Answers on gRPC's thread if the request is small and its model is at hand, and else on the pool.
// An Exchange has:
//   Read(call, bytes), which parses the request and checks the caller's right to its model;
//   FindLoaded(app), which gives that model, or null if it would have to wait for it;
//   Answer(app, model), which gives the reply's bytes, and loads a model that is null.
template <class Exchange>
grpc::ServerUnaryReactor* StartUnaryPrediction(const CallEnvironment& call,
                                               grpc::CallbackServerContext& context,
                                               const grpc::ByteBuffer& request,
                                               grpc::ByteBuffer& reply) {
  grpc::ServerUnaryReactor* reactor = context.DefaultReactor();
  // False, having done nothing, if the model is slow or must be loaded, and this thread may not
  // wait.
  const auto answer = [call, reactor, &request, &reply, stopwatch = Stopwatch()](bool may_wait) {
    Exchange exchange;
    const size_t length = request.Length();
    grpc::ByteBuffer bytes = request;
    const absl::Status parsed = exchange.Read(call, bytes);
    auto loaded = parsed.ok() ? exchange.FindLoaded(call.app) : nullptr;
    if (parsed.ok() && !may_wait && (loaded == nullptr || !AnswersQuickly(*loaded, length))) {
      return false;
    }
    auto result = parsed.ok() ? exchange.Answer(call.app, std::move(loaded)) : parsed;
    if (result.ok()) reply.Swap(&*result);
    call.metrics.Answered(stopwatch.Seconds());
    reactor->Finish(EndCall(call.metrics, result.status()));
    return true;
  };
  if (request.Length() > kLargestInlineRequest || !answer(false)) {
    PostOrShed(call, request, *reactor, [answer] { answer(true); });
  }
  return reactor;
}

}  // namespace learnd
