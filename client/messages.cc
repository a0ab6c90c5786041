#include "client/messages.h"

#include "core/data/status.h"
#include "proto/table_codec.h"

namespace learnd::client {
namespace {

absl::Time DecodeTime(const google::protobuf::Timestamp& message) {
  return absl::FromUnixSeconds(message.seconds()) + absl::Nanoseconds(message.nanos());
}

Recipe DecodeRecipe(const v1::Recipe& message) {
  Recipe recipe{.learner = message.learner(),
                .parameters = {message.parameters().begin(), message.parameters().end()}};
  for (const v1::Recipe& child : message.children()) recipe.children.push_back(DecodeRecipe(child));
  return recipe;
}

absl::StatusOr<Signature> DecodeSignature(const v1::Signature& message) {
  Signature signature{.task = message.task()};
  signature.optional_roles.assign(message.optional_roles().begin(), message.optional_roles().end());
  for (const v1::Field& input : message.inputs()) {
    ASSIGN_OR_RETURN(signature.inputs.emplace_back(), DecodeField(input));
  }
  for (const auto& [role, field] : message.roles()) {
    ASSIGN_OR_RETURN(signature.roles[role], DecodeField(field));
  }
  return signature;
}

Metrics DecodeMetrics(const v1::Metrics& message) {
  Metrics metrics{.rows = message.rows(),
                  .values = {message.values().begin(), message.values().end()},
                  .positive_label = message.positive_label()};
  for (const auto& entry : message.classes()) {
    metrics.classes.push_back(
        {entry.label(), entry.precision(), entry.recall(), entry.f1(), entry.support()});
  }
  for (const auto& cell : message.confusion()) {
    if (std::max(cell.actual(), cell.predicted()) >= metrics.classes.size()) continue;
    metrics.confusion.push_back({cell.actual(), cell.predicted(), cell.weight()});
  }
  return metrics;
}

Job::State DecodeState(v1::Job::State state) {
  switch (state) {
    case v1::Job::STATE_QUEUED:
      return Job::State::kQueued;
    case v1::Job::STATE_RUNNING:
      return Job::State::kRunning;
    case v1::Job::STATE_SUCCEEDED:
      return Job::State::kSucceeded;
    case v1::Job::STATE_FAILED:
      return Job::State::kFailed;
    case v1::Job::STATE_CANCELLED:
      return Job::State::kCancelled;
    default:
      return Job::State::kUnknown;
  }
}

Monitoring::Quality DecodeQuality(const v1::Monitoring::Quality& message) {
  Monitoring::Quality quality{DecodeMetrics(message.metrics())};
  if (message.has_drift_time()) {
    quality.drift = {DecodeTime(message.drift_time()), message.drift_position(),
                     message.loss_before(), message.loss_after()};
  }
  return quality;
}

Monitoring DecodeMonitoring(const v1::Monitoring& message) {
  Monitoring monitoring{.learned = DecodeQuality(message.learned()),
                        .served = DecodeQuality(message.served()),
                        .missing_rate = message.missing_rate(),
                        .unseen_categories_per_row = message.unseen_categories_per_row(),
                        .errors_drifting = message.errors_drifting(),
                        .inputs_drifting = message.inputs_drifting()};
  for (const v1::Monitoring::Column& column : message.columns()) {
    monitoring.columns.push_back({column.name(), column.missing_rate()});
    if (column.has_drift_time())
      monitoring.columns.back().drift_time = DecodeTime(column.drift_time());
  }
  return monitoring;
}

void EncodeMoment(const Moment& moment, v1::Moment& message) {
  if (const auto* position = std::get_if<uint64_t>(&moment)) return message.set_position(*position);
  const timespec time = absl::ToTimespec(std::get<absl::Time>(moment));
  message.mutable_time()->set_seconds(time.tv_sec);
  message.mutable_time()->set_nanos(static_cast<int32_t>(time.tv_nsec));
}

}  // namespace

void Encode(const RollbackOptions& options, v1::RollbackRequest& message) {
  if (options.to) EncodeMoment(*options.to, *message.mutable_to());
  if (options.since) EncodeMoment(*options.since, *message.mutable_since());
  if (options.until) EncodeMoment(*options.until, *message.mutable_until());
  message.set_undo(options.undo);
  message.set_without_producer(options.without_producer);
  message.set_without_user(options.without_user);
  message.set_preview(options.preview);
}

void Encode(const Recipe& recipe, v1::Recipe& message) {
  message.set_learner(recipe.learner);
  message.mutable_parameters()->insert(recipe.parameters.begin(), recipe.parameters.end());
  for (const Recipe& child : recipe.children) Encode(child, *message.add_children());
}

v1::LivePolicy Encode(LivePolicy policy) {
  if (policy == LivePolicy::kReplace) return v1::LIVE_POLICY_REPLACE;
  return policy == LivePolicy::kKeep ? v1::LIVE_POLICY_KEEP : v1::LIVE_POLICY_UNSPECIFIED;
}

ModelState Decode(const v1::ModelState& message) {
  return {.name = message.name(), .version = message.version(), .position = message.position()};
}

Job Decode(const v1::Job& message) {
  return {.id = message.id(),
          .model = message.model(),
          .state = DecodeState(message.state()),
          .created = DecodeTime(message.created()),
          .learner = message.learner(),
          .stage = message.stage(),
          .fraction = message.fraction(),
          .seconds = message.seconds(),
          .version = message.version(),
          .task = message.task(),
          .rows = message.rows(),
          .notes = {message.notes().begin(), message.notes().end()},
          .error = message.error(),
          .findings = message.findings()};
}

Evaluation Decode(const v1::EvaluateResponse& message) {
  return {.state = Decode(message.state()), .metrics = DecodeMetrics(message.metrics())};
}

Acknowledgement Decode(const v1::StreamUpdateResponse::Acknowledgement& message) {
  Acknowledgement acknowledgement{.sequence = message.sequence(),
                                  .position = message.position(),
                                  .applied = message.applied(),
                                  .duplicates = message.duplicates(),
                                  .refused = message.refused(),
                                  .metrics = DecodeMetrics(message.metrics())};
  for (const auto& refusal : message.refusals()) {
    acknowledgement.refusals.push_back({refusal.row(), refusal.reason()});
  }
  for (int row = 0; row < std::min(message.effects_size(), message.scores_size()); ++row) {
    acknowledgement.feedback.push_back(
        {static_cast<Effect>(message.effects(row)), message.scores(row)});
  }
  return acknowledgement;
}

ModelSummary Decode(const v1::ListModelsResponse::Model& message) {
  return {.name = message.name(),
          .learner = message.learner(),
          .task = message.task(),
          .versions = message.versions(),
          .latest_version = message.latest_version(),
          .live = message.live(),
          .position = message.position()};
}

Split Decode(const v1::Split& message) {
  const auto side = [](const v1::Split::Side& from) {
    return Split::Side{from.version(),  from.calls(),   from.rows(),
                       from.failures(), from.seconds(), from.loss()};
  };
  return {message.alias(),           message.percent(),         message.shadow(),
          side(message.incumbent()), side(message.candidate()), message.labelled_rows()};
}

History Decode(const v1::GetHistoryResponse& message) {
  History history{.earliest_position = message.earliest_position(), .position = message.position()};
  if (message.has_earliest_time()) history.earliest_time = DecodeTime(message.earliest_time());
  for (const auto& event : message.events())
    history.events.push_back(
        {DecodeTime(event.time()), event.actor(), event.position(), event.what()});
  for (const auto& producer : message.producers()) {
    history.producers.push_back({producer.name(), producer.actor(), DecodeTime(producer.time()),
                                 producer.rows(), producer.first_position(),
                                 producer.last_position()});
  }
  return history;
}

Promotion Decode(const v1::PromoteResponse& message) {
  return {.promoted = message.promoted(),
          .incumbent = Decode(message.incumbent()),
          .candidate = Decode(message.candidate()),
          .rows = message.rows(),
          .measure = message.measure(),
          .incumbent_loss = message.incumbent_loss(),
          .candidate_loss = message.candidate_loss(),
          .gain = message.gain(),
          .gain_lower = message.gain_lower(),
          .gain_upper = message.gain_upper(),
          .confidence = message.confidence()};
}

ServerStatus Decode(const v1::GetStatusResponse& message) {
  return {.version = message.version(),
          .cpu_level = message.cpu_level(),
          .threads = message.threads(),
          .uptime_seconds = message.uptime_seconds(),
          .resident_bytes = message.resident_bytes(),
          .memory_limit_bytes = message.memory_limit_bytes(),
          .models = message.models(),
          .datasets = message.datasets(),
          .active_jobs = message.active_jobs()};
}

LearnerInfo Decode(const v1::Learner& message) {
  LearnerInfo learner{.name = message.name(),
                      .summary = message.summary(),
                      .tasks = {message.tasks().begin(), message.tasks().end()},
                      .online = message.online()};
  for (const auto& parameter : message.parameters()) {
    learner.parameters.push_back({parameter.name(), parameter.type(), parameter.default_value(),
                                  parameter.allowed(), parameter.help()});
  }
  return learner;
}

absl::StatusOr<UpdateStart> Decode(const v1::StreamUpdateResponse::Opened& message) {
  ASSIGN_OR_RETURN(Signature signature, DecodeSignature(message.signature()));
  return UpdateStart{.next_sequence = message.next_sequence(),
                     .rows = message.rows(),
                     .cursor = message.cursor(),
                     .position = message.position(),
                     .recipe = DecodeRecipe(message.recipe()),
                     .signature = std::move(signature),
                     .notes = {message.notes().begin(), message.notes().end()}};
}

absl::StatusOr<DatasetInfo> Decode(const v1::Dataset& message) {
  ASSIGN_OR_RETURN(ColumnUse columns, DecodeColumnUse(message.columns()));
  return DatasetInfo{.name = message.name(),
                     .rows = message.rows(),
                     .bytes = message.bytes(),
                     .column_count = message.column_count(),
                     .columns = std::move(columns),
                     .created = DecodeTime(message.created())};
}

absl::StatusOr<ModelInfo> Decode(const v1::GetModelResponse& message) {
  ModelInfo model{.state = Decode(message.state()),
                  .recipe = DecodeRecipe(message.recipe()),
                  .aliases = {message.aliases().begin(), message.aliases().end()}};
  ASSIGN_OR_RETURN(model.signature, DecodeSignature(message.signature()));
  for (const v1::Version& version : message.versions()) {
    model.versions.push_back({.number = version.number(),
                              .learner = version.learner(),
                              .task = version.task(),
                              .rows = version.rows(),
                              .bytes = version.bytes(),
                              .created = DecodeTime(version.created()),
                              .origin = version.origin()});
  }
  if (message.has_live()) {
    const v1::LiveHead& live = message.live();
    model.live = {.learner = live.learner(),
                  .task = live.task(),
                  .position = live.position(),
                  .rows_learned = live.rows_learned(),
                  .base_version = live.base_version(),
                  .quarantine = live.quarantine(),
                  .guard = {live.guard().factor(), live.guard().stand_in()}};
  }
  for (const v1::Split& split : message.splits()) model.splits.push_back(Decode(split));
  if (const v1::Lineage& lineage = message.lineage(); message.has_lineage()) {
    model.lineage = {{lineage.facts().begin(), lineage.facts().end()},
                     {lineage.metrics().begin(), lineage.metrics().end()}};
  }
  model.monitoring = DecodeMonitoring(message.monitoring());
  return model;
}

absl::StatusOr<Prediction> Decode(const std::shared_ptr<const v1::PredictResponse>& message) {
  ASSIGN_OR_RETURN(Table table, DecodeTable(message->table(), message));
  return Prediction{.state = Decode(message->state()), .table = std::move(table)};
}

}  // namespace learnd::client
