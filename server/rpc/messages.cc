#include "server/rpc/messages.h"

#include "proto/table_bytes.h"
#include "proto/table_codec.h"

namespace learnd {
namespace {

constexpr size_t kMostRefusalsShown = 100;

Recipe Decode(const v1::Recipe& message) {
  Recipe recipe{message.learner()};
  for (const auto& [name, value] : message.parameters()) recipe.parameters[name] = value;
  for (const v1::Recipe& child : message.children()) recipe.children.push_back(Decode(child));
  return recipe;
}

void Encode(const Recipe& recipe, v1::Recipe& message) {
  message.set_learner(recipe.learner);
  for (const auto& [name, value] : recipe.parameters) (*message.mutable_parameters())[name] = value;
  for (const Recipe& child : recipe.children) Encode(child, *message.add_children());
}

void Encode(const Signature& signature, v1::Signature& message) {
  message.set_task(signature.task->name);
  for (const Field& input : signature.inputs) EncodeField(input, *message.add_inputs());
  for (const auto& [role, field] : signature.roles)
    EncodeField(field, (*message.mutable_roles())[role]);
  for (const Task::Role& role : signature.task->roles) {
    if (!role.required && signature.roles.contains(role.name))
      message.add_optional_roles(role.name);
  }
}

v1::Job::State StateOf(const JobRecord& job) {
  if (job.phase == JobRecord::Phase::kQueued) return v1::Job::STATE_QUEUED;
  if (job.phase == JobRecord::Phase::kRunning) return v1::Job::STATE_RUNNING;
  if (job.outcome.ok()) return v1::Job::STATE_SUCCEEDED;
  return absl::IsCancelled(job.outcome) ? v1::Job::STATE_CANCELLED : v1::Job::STATE_FAILED;
}

void Encode(const QualityWatch::Report& report, v1::Monitoring::Quality& message) {
  learnd::Encode(report.metrics, *message.mutable_metrics());
  if (!report.rise) return;
  EncodeTime(report.rise_time, *message.mutable_drift_time());
  message.set_drift_position(report.rise->onset);
  message.set_loss_before(report.rise->before);
  message.set_loss_after(report.rise->after);
}

void Encode(const Monitor& monitor, v1::Monitoring& message) {
  const QualityWatch::Report learned = monitor.learned.Read();
  const QualityWatch::Report served = monitor.served.Read();
  const InputWatch::Report inputs = monitor.inputs.Read();
  Encode(learned, *message.mutable_learned());
  Encode(served, *message.mutable_served());
  for (const auto& [name, missing_rate, drift_time] : inputs.columns) {
    v1::Monitoring::Column& column = *message.add_columns();
    column.set_name(name);
    column.set_missing_rate(missing_rate);
    if (drift_time != 0) EncodeTime(drift_time, *column.mutable_drift_time());
  }
  message.set_missing_rate(inputs.missing_rate);
  message.set_unseen_categories_per_row(inputs.unseen_categories);
  message.set_errors_drifting(IsRecentDrift(std::max(learned.rise_time, served.rise_time)));
  message.set_inputs_drifting(inputs.drifting());
}

void Encode(const SplitModel::Side& side, v1::Split::Side& message) {
  message.set_calls(side.calls);
  message.set_rows(side.rows);
  message.set_failures(side.failures);
  message.set_seconds(side.seconds);
}

}  // namespace

absl::StatusOr<DataSource> Decode(const v1::DataSource& message,
                                  const std::shared_ptr<const void>& owner) {
  if (message.has_dataset()) return DataSource(message.dataset());
  ASSIGN_OR_RETURN(Table table, DecodeTable(message.table(), owner));
  return DataSource(std::move(table));
}

void EncodeTime(int64_t micros, google::protobuf::Timestamp& message) {
  message.set_seconds(micros / 1'000'000);
  message.set_nanos(static_cast<int32_t>(micros % 1'000'000 * 1000));
}

absl::StatusOr<JobRequest> Decode(const v1::TrainRequest& message,
                                  const std::shared_ptr<const void>& owner) {
  JobRequest request{
      .model = message.model(), .recipe = Decode(message.recipe()), .live = Decode(message.live())};
  ASSIGN_OR_RETURN(request.data, Decode(message.data(), owner));
  ASSIGN_OR_RETURN(request.columns, DecodeColumnUse(message.columns()));
  return request;
}

absl::StatusOr<JobRequest> Decode(const v1::AnalyzeRequest& message,
                                  const std::shared_ptr<const void>& owner) {
  JobRequest request{.model = message.model(),
                     .recipe = Decode(message.recipe()),
                     .analysis = message.analysis(),
                     .options = {message.options().begin(), message.options().end()}};
  ASSIGN_OR_RETURN(request.data, Decode(message.data(), owner));
  ASSIGN_OR_RETURN(request.columns, DecodeColumnUse(message.columns()));
  return request;
}

absl::StatusOr<EvaluationRequest> Decode(const v1::EvaluateRequest& message) {
  EvaluationRequest request{.model = message.model(), .positive_label = message.positive_label()};
  ASSIGN_OR_RETURN(request.data, Decode(message.data(), nullptr));
  for (const auto& [role, name] : message.roles()) request.roles[role] = name;
  return request;
}

absl::StatusOr<OpenRequest> DecodeOpen(const v1::StreamUpdateRequest& message) {
  const auto& open = message.open();
  OpenRequest request{open.model(), open.producer(), Decode(open.recipe())};
  request.late_labels = open.late_labels();
  ASSIGN_OR_RETURN(request.columns, DecodeColumnUse(open.columns()));
  ASSIGN_OR_RETURN(
      request.sample,
      DecodeTable(open.has_sample() ? open.sample() : message.batch().table(), nullptr));
  return request;
}

LivePolicy Decode(v1::LivePolicy policy) {
  if (policy == v1::LIVE_POLICY_REPLACE) return LivePolicy::kReplace;
  return policy == v1::LIVE_POLICY_KEEP ? LivePolicy::kKeep : LivePolicy::kUnspecified;
}

void Encode(const ModelState& state, v1::ModelState& message) {
  message.set_name(state.name);
  message.set_version(state.version);
  message.set_position(state.position);
}

void Encode(const Metrics& metrics, v1::Metrics& message) {
  message.set_rows(metrics.rows);
  message.set_positive_label(metrics.positive_label);
  for (const auto& [name, value] : metrics.values) (*message.mutable_values())[name] = value;
  for (const ClassMetrics& one : metrics.classes) {
    v1::Metrics::Class& out = *message.add_classes();
    out.set_label(one.label);
    out.set_precision(one.precision);
    out.set_recall(one.recall);
    out.set_f1(one.f1);
    out.set_support(one.support);
  }
  for (const ConfusionCell& cell : metrics.confusion) {
    v1::Metrics::Confusion& out = *message.add_confusion();
    out.set_actual(cell.actual);
    out.set_predicted(cell.predicted);
    out.set_weight(cell.weight);
  }
}

void Encode(const JobRecord& job, v1::Job& message) {
  message.set_id(job.id);
  message.set_model(job.model);
  message.set_state(StateOf(job));
  EncodeTime(job.created, *message.mutable_created());
  message.set_learner(job.learner);
  message.set_stage(job.stage);
  message.set_fraction(job.fraction);
  message.set_seconds(job.seconds);
  message.set_version(job.version);
  message.set_task(job.task);
  message.set_rows(job.rows);
  message.mutable_notes()->Add(job.notes.begin(), job.notes.end());
  message.set_error(std::string(job.outcome.message()));
  message.set_findings(job.findings);
}

void Encode(const DatasetRecord& dataset, v1::Dataset& message) {
  message.set_name(dataset.name);
  message.set_rows(dataset.rows);
  message.set_bytes(dataset.bytes);
  message.set_column_count(dataset.columns);
  EncodeColumnUse(ParseColumnUse(dataset.column_use).value_or(ColumnUse()),
                  *message.mutable_columns());
  EncodeTime(dataset.created, *message.mutable_created());
}

void Encode(const ModelSummary& summary, v1::ListModelsResponse::Model& message) {
  const std::optional<HeadRecord>& head = summary.model.head;
  message.set_name(summary.model.name);
  message.set_learner(head ? head->learner : summary.latest.learner);
  message.set_task(head ? head->task : summary.latest.task);
  message.set_versions(summary.version_count);
  message.set_latest_version(summary.latest.number);
  message.set_live(head.has_value());
  message.set_position(head ? summary.model.position : 0);
}

void Encode(const ModelDetails::Split& split, v1::Split& message) {
  const SplitRecord& record = split.record;
  message.set_alias(record.alias);
  message.set_percent(record.percent);
  message.set_shadow(record.shadow);
  message.set_labelled_rows(record.losses.pairs);
  const double pairs = std::max(1.0, static_cast<double>(record.losses.pairs));
  message.mutable_incumbent()->set_version(record.incumbent);
  message.mutable_incumbent()->set_loss(record.losses.incumbent / pairs);
  message.mutable_candidate()->set_version(record.candidate);
  message.mutable_candidate()->set_loss(record.losses.candidate / pairs);
  if (split.loaded == nullptr) return;
  Encode(split.loaded->incumbent(), *message.mutable_incumbent());
  Encode(split.loaded->candidate(), *message.mutable_candidate());
}

void Encode(const ModelDetails& details, v1::GetModelResponse& message) {
  Encode(details.named->state(), *message.mutable_state());
  Encode(details.named->recipe(), *message.mutable_recipe());
  Encode(details.named->signature(), *message.mutable_signature());
  for (const VersionRecord& version : details.versions) {
    v1::Version& out = *message.add_versions();
    out.set_number(version.number);
    out.set_learner(version.learner);
    out.set_task(version.task);
    out.set_rows(version.rows);
    out.set_bytes(version.bytes);
    out.set_origin(version.origin);
    EncodeTime(version.created, *out.mutable_created());
  }
  for (const auto& [alias, version] : details.aliases)
    (*message.mutable_aliases())[alias] = version;
  for (const ModelDetails::Split& split : details.splits) Encode(split, *message.add_splits());
  Encode(details.named->monitor(), *message.mutable_monitoring());
  if (details.lineage) {
    v1::Lineage& lineage = *message.mutable_lineage();
    lineage.mutable_facts()->insert(details.lineage->facts.begin(), details.lineage->facts.end());
    for (const auto& [name, value] : details.lineage->metrics)
      (*lineage.mutable_metrics())[name] = value;
  }
  if (details.live == nullptr) return;
  v1::LiveHead& live = *message.mutable_live();
  live.set_learner(details.record.head->learner);
  live.set_task(details.record.head->task);
  live.set_base_version(details.record.head->base_version);
  details.live->Read([&](const Model&, const ModelState& state) {
    live.set_position(state.position);
    live.set_rows_learned(details.live->rows_learned());
  });
  live.mutable_guard()->set_factor(details.record.head->guard.factor);
  live.mutable_guard()->set_stand_in(details.record.head->guard.stand_in);
  live.set_quarantine(std::string(details.live->Health().message()));
}

void Encode(const CatalogEntry& entry, v1::Learner& message) {
  message.set_name(entry.name);
  message.set_summary(entry.summary);
  message.set_online(entry.online);
  for (const Task* task : entry.tasks) message.add_tasks(task->name);
  for (const ParameterSpec& spec : entry.parameters) {
    v1::Learner::Parameter& out = *message.add_parameters();
    out.set_name(spec.name);
    out.set_type(std::string(TypeName(spec.type)));
    out.set_default_value(spec.default_value);
    out.set_allowed(AllowedValues(spec));
    out.set_help(spec.help);
  }
}

void Encode(const Overview& overview, v1::GetStatusResponse& message) {
  message.set_version(overview.version);
  message.set_cpu_level(overview.cpu_level);
  message.set_threads(overview.resources.threads);
  message.set_uptime_seconds(overview.uptime_seconds);
  message.set_resident_bytes(overview.resident_bytes);
  message.set_memory_limit_bytes(overview.resources.memory_bytes);
  message.set_models(overview.models);
  message.set_datasets(overview.datasets);
  message.set_active_jobs(overview.jobs.queued + overview.jobs.running);
}

void Encode(const UpdateSession& session, v1::StreamUpdateResponse::Opened& message) {
  message.set_next_sequence(session.producer().sequence + 1);
  message.set_rows(session.producer().rows);
  message.set_cursor(session.producer().cursor);
  message.set_position(session.model().state().position);
  Encode(session.model().recipe(), *message.mutable_recipe());
  Encode(session.model().signature(), *message.mutable_signature());
  message.mutable_notes()->Add(session.notes().begin(), session.notes().end());
}

void Encode(const Acknowledgement& acknowledgement,
            v1::StreamUpdateResponse::Acknowledgement& message) {
  const UpdateOutcome& outcome = acknowledgement.outcome;
  message.set_sequence(acknowledgement.sequence);
  message.set_position(outcome.position);
  message.set_duplicates(outcome.CountDuplicates(acknowledgement.rows));
  message.set_refused(outcome.refused.size());
  message.set_applied(acknowledgement.rows - message.duplicates() - message.refused());
  for (size_t i = 0; i < std::min(outcome.refused.size(), kMostRefusalsShown); ++i) {
    v1::StreamUpdateResponse::Refusal& out = *message.add_refusals();
    out.set_row(outcome.refused[i].row);
    out.set_reason(outcome.refused[i].reason);
  }
  for (const Feedback& row : outcome.feedback) {
    message.add_effects(static_cast<v1::StreamUpdateResponse::Effect>(row.effect));
    message.add_scores(row.score);
  }
  Encode(acknowledgement.metrics, *message.mutable_metrics());
}

}  // namespace learnd
