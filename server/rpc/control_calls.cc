#include "server/rpc/control_calls.h"

#include "learnd/v1/control.pb.h"
#include "server/app/guard.h"
#include "server/app/promotion.h"
#include "server/app/undo.h"
#include "server/rpc/messages.h"

namespace learnd {
namespace {

using Bytes = MethodTable::Bytes;
using Call = MethodTable::Call;
using Context = MethodTable::Context;
using Cancelled = absl::FunctionRef<bool()>;

std::optional<Moment> Decode(const v1::Moment& message) {
  constexpr int64_t kMostSeconds = INT64_MAX / 2'000'000;
  if (message.has_position())
    return Moment{false, static_cast<int64_t>(std::min<uint64_t>(message.position(), INT64_MAX))};
  if (!message.has_time()) return std::nullopt;
  const int64_t seconds = std::clamp(message.time().seconds(), -kMostSeconds, kMostSeconds);
  return Moment{true, seconds * 1'000'000 + message.time().nanos() / 1000};
}

absl::Status Answer(Call call, const v1::RollbackRequest& request, Cancelled cancelled,
                    v1::RollbackResponse& reply) {
  ASSIGN_OR_RETURN(const RollbackResult result,
                   Rollback(call.app,
                            {request.model(), call.caller.name(), Decode(request.to()),
                             request.undo(), request.without_producer(), request.without_user(),
                             Decode(request.since()), Decode(request.until()), request.preview()},
                            cancelled));
  Encode(result.state, *reply.mutable_state());
  reply.set_rows_left_out(result.rows_left_out);
  reply.mutable_notes()->Add(result.notes.begin(), result.notes.end());
  return absl::OkStatus();
}

absl::Status Answer(Call call, const v1::FreezeRequest& request, Cancelled,
                    v1::FreezeResponse& reply) {
  ASSIGN_OR_RETURN(const ModelState state, Freeze(call.app, request.model(), call.caller.name()));
  Encode(state, *reply.mutable_state());
  return absl::OkStatus();
}

absl::Status Answer(Call call, const v1::SetGuardRequest& request, Cancelled, v1::Guard& reply) {
  ASSIGN_OR_RETURN(const GuardRecord guard,
                   SetGuard(call.app, request.model(),
                            request.has_factor() ? std::optional(request.factor()) : std::nullopt,
                            call.caller.name()));
  reply.set_factor(guard.factor);
  return absl::OkStatus();
}

absl::Status Answer(Call call, const v1::GetHistoryRequest& request, Cancelled,
                    v1::GetHistoryResponse& reply) {
  ASSIGN_OR_RETURN(const History history, GetHistory(call.app, request.model()));
  for (const EventRecord& event : history.events) {
    auto& out = *reply.add_events();
    EncodeTime(event.created, *out.mutable_time());
    out.set_actor(event.actor);
    out.set_position(event.position);
    out.set_what(event.what);
  }
  for (const auto& [name, producer] : history.producers) {
    auto& out = *reply.add_producers();
    out.set_name(name);
    out.set_actor(producer.actor);
    EncodeTime(producer.updated, *out.mutable_time());
    out.set_rows(producer.rows);
    out.set_first_position(producer.first_position);
    out.set_last_position(producer.last_position);
  }
  if (!history.log) return absl::OkStatus();
  EncodeTime(history.log->earliest_time, *reply.mutable_earliest_time());
  reply.set_earliest_position(history.log->earliest);
  reply.set_position(history.log->model.position);
  return absl::OkStatus();
}

absl::Status Answer(Call call, const v1::SplitTrafficRequest& request, Cancelled,
                    v1::Split& reply) {
  ASSIGN_OR_RETURN(const SplitRecord split,
                   SplitTraffic(call.app, {request.model(), request.alias(), request.percent(),
                                           request.shadow(), call.caller.name()}));
  Encode(ModelDetails::Split{split}, reply);
  return absl::OkStatus();
}

absl::Status Answer(Call call, const v1::PromoteRequest& request, Cancelled cancelled,
                    v1::PromoteResponse& reply) {
  PromotionRequest decoded{.candidate = request.model(),
                           .alias = request.alias(),
                           .roles = {request.roles().begin(), request.roles().end()},
                           .actor = call.caller.name()};
  if (request.confidence() != 0) decoded.confidence = request.confidence();
  if (request.has_data()) {
    ASSIGN_OR_RETURN(decoded.data, learnd::Decode(request.data(), nullptr));
  }
  ASSIGN_OR_RETURN(const Promotion result, Promote(call.app, std::move(decoded), cancelled));
  reply.set_promoted(result.promoted);
  Encode(result.incumbent, *reply.mutable_incumbent());
  Encode(result.candidate, *reply.mutable_candidate());
  reply.set_rows(result.rows);
  reply.set_measure(result.measure);
  reply.set_incumbent_loss(result.incumbent_loss);
  reply.set_candidate_loss(result.candidate_loss);
  reply.set_gain(result.gain.estimate);
  reply.set_gain_lower(result.gain.lower);
  reply.set_gain_upper(result.gain.upper);
  reply.set_confidence(result.confidence);
  return absl::OkStatus();
}

template <class Request, class Response>
grpc::ServerUnaryReactor* ControlCall(Call call, Context& context, const Bytes& request,
                                      Bytes& reply) {
  return AnswerOnPool<Request, Response>(
      call, context, request, reply, [call, &context](const Request& in, Response& out) {
        return Answer(call, in, [&] { return context.IsCancelled(); }, out);
      });
}

}  // namespace

#define LEARND_CONTROL_CALL(Name, need, Response) \
  table.Add("/learnd.v1.Learnd/" #Name, Need::need, ControlCall<v1::Name##Request, v1::Response>)

void AddControlCalls(MethodTable& table) {
  LEARND_CONTROL_CALL(Rollback, kAdmin, RollbackResponse);
  LEARND_CONTROL_CALL(Freeze, kTrain, FreezeResponse);
  LEARND_CONTROL_CALL(SetGuard, kAdmin, Guard);
  LEARND_CONTROL_CALL(GetHistory, kAdmin, GetHistoryResponse);
  LEARND_CONTROL_CALL(SplitTraffic, kAdmin, Split);
  LEARND_CONTROL_CALL(Promote, kAdmin, PromoteResponse);
}

}  // namespace learnd
