#include <nlohmann/json.hpp>

#include "client/cli/results.h"

namespace learnd::client {
namespace {

using Json = nlohmann::ordered_json;

std::string Dump(const Json& value, int indent = 2) {
  return value.dump(indent, ' ', false, Json::error_handler_t::replace) + "\n";
}

template <class Item, class Convert>
Json ListOf(const std::vector<Item>& items, Convert convert) {
  Json list = Json::array();
  for (const Item& item : items) list.push_back(convert(item));
  return list;
}

Json StateJson(const ModelState& state) {
  Json json = {{"model", state.name}};
  if (state.version > 0) {
    json["version"] = state.version;
  } else {
    json["position"] = state.position;
  }
  return json;
}

Json LearnerJson(const LearnerInfo& learner) {
  const auto parameter_json = [](const LearnerInfo::Parameter& parameter) {
    return Json{{"name", parameter.name},
                {"type", parameter.type},
                {"default", parameter.default_value},
                {"allowed", parameter.allowed},
                {"help", parameter.help}};
  };
  return {{"name", learner.name},
          {"summary", learner.summary},
          {"tasks", learner.tasks},
          {"online", learner.online},
          {"parameters", ListOf(learner.parameters, parameter_json)}};
}

Json JobJson(const Job& job) {
  Json json = {{"job", job.id},
               {"model", job.model},
               {"state", std::string(StateName(job.state))},
               {"learner", job.learner},
               {"created", TimeText(job.created)},
               {"seconds", job.seconds}};
  if (job.state == Job::State::kRunning)
    json.update({{"stage", job.stage}, {"fraction", job.fraction}});
  if (job.state == Job::State::kSucceeded) {
    json.update({{"version", job.version}, {"task", job.task}, {"rows", job.rows}});
    if (job.version == 0) json.erase("version");
  }
  if (const Json findings = Json::parse(job.findings, nullptr, /*allow_exceptions=*/false);
      findings.is_object()) {
    json.update(findings);
  }
  if (!job.notes.empty()) json["notes"] = job.notes;
  if (!job.error.empty()) json["error"] = job.error;
  return json;
}

void AddMetrics(const Metrics& metrics, Json& json) {
  json["metrics"] = metrics.values;
  if (!metrics.positive_label.empty()) json["positive_label"] = metrics.positive_label;
  if (metrics.classes.empty()) return;
  json["classes"] = ListOf(metrics.classes, [](const Metrics::Class& entry) {
    return Json{{"label", entry.label},
                {"precision", entry.precision},
                {"recall", entry.recall},
                {"f1", entry.f1},
                {"support", entry.support}};
  });
  std::vector matrix(metrics.classes.size(), std::vector<double>(metrics.classes.size()));
  for (const Metrics::Confusion& cell : metrics.confusion)
    matrix[cell.actual][cell.predicted] = cell.weight;
  json["confusion"] = matrix;
}

Json DatasetJson(const DatasetInfo& dataset) {
  return {{"name", dataset.name},
          {"rows", dataset.rows},
          {"columns", dataset.column_count},
          {"bytes", dataset.bytes},
          {"roles", dataset.columns.roles},
          {"created", TimeText(dataset.created)}};
}

Json RecipeJson(const Recipe& recipe) {
  Json json = {{"learner", recipe.learner}, {"parameters", recipe.parameters}};
  if (!recipe.children.empty()) json["children"] = ListOf(recipe.children, RecipeJson);
  return json;
}

Json FieldJson(const Field& field) {
  Json json = {{"name", field.name}, {"type", std::string(TypeName(field.type))}};
  if (field.type == ColumnType::kVector) json["width"] = field.width;
  return json;
}

Json VersionJson(const ModelInfo::Version& version) {
  return {{"version", version.number},
          {"learner", version.learner},
          {"task", version.task},
          {"rows", version.rows},
          {"bytes", version.bytes},
          {"origin", version.origin},
          {"created", TimeText(version.created)}};
}

Json SummaryJson(const ModelSummary& model) {
  Json json = {{"name", model.name},
               {"learner", model.learner},
               {"task", model.task},
               {"versions", model.versions},
               {"live", model.live}};
  if (model.latest_version > 0) json["latest_version"] = model.latest_version;
  if (model.live) json["position"] = model.position;
  return json;
}

Json QualityJson(const Monitoring::Quality& quality) {
  Json json = {{"rows", quality.metrics.rows}, {"metrics", quality.metrics.values}};
  if (const auto& drift = quality.drift) {
    json["drift"] = {{"time", TimeText(drift->time)},
                     {"position", drift->position},
                     {"loss_before", drift->loss_before},
                     {"loss_after", drift->loss_after}};
  }
  return json;
}

Json MonitoringJson(const Monitoring& monitoring) {
  const auto column_json = [](const Monitoring::Input& column) {
    Json json = {{"name", column.name}, {"missing_rate", column.missing_rate}};
    if (column.drift_time) json["drift_time"] = TimeText(*column.drift_time);
    return json;
  };
  return {{"learned", QualityJson(monitoring.learned)},
          {"served", QualityJson(monitoring.served)},
          {"errors_drifting", monitoring.errors_drifting},
          {"inputs_drifting", monitoring.inputs_drifting},
          {"missing_rate", monitoring.missing_rate},
          {"unseen_categories_per_row", monitoring.unseen_categories_per_row},
          {"columns", ListOf(monitoring.columns, column_json)}};
}

Json SplitJson(const Split& split) {
  const auto side_json = [&](const Split::Side& side) {
    Json json = {{"version", side.version},
                 {"calls", side.calls},
                 {"rows", side.rows},
                 {"failures", side.failures},
                 {"seconds", side.seconds}};
    if (split.labelled_rows > 0) json["loss"] = side.loss;
    return json;
  };
  return {{"alias", split.alias},
          {"percent", split.percent},
          {"shadow", split.shadow},
          {"labelled_rows", split.labelled_rows},
          {"incumbent", side_json(split.incumbent)},
          {"candidate", side_json(split.candidate)}};
}

// What both `model show` and `watch` give.
Json ConditionJson(const ModelInfo& model) {
  Json json = {{"monitoring", MonitoringJson(model.monitoring)},
               {"splits", ListOf(model.splits, SplitJson)}};
  if (model.live && model.live->guard.factor > 0)
    json["guard"] = {{"factor", model.live->guard.factor},
                     {"stand_in", model.live->guard.stand_in}};
  return json;
}

}  // namespace

std::string JsonString(absl::string_view text) {
  return Json(std::string(text)).dump(-1, ' ', false, Json::error_handler_t::replace);
}

std::string ToJson(const ServerStatus& status) {
  return Dump({{"version", status.version},
               {"cpu_level", status.cpu_level},
               {"threads", status.threads},
               {"uptime_seconds", status.uptime_seconds},
               {"resident_bytes", status.resident_bytes},
               {"memory_limit_bytes", status.memory_limit_bytes},
               {"models", status.models},
               {"datasets", status.datasets},
               {"active_jobs", status.active_jobs}});
}

std::string ToJson(const LearnerInfo& learner) { return Dump(LearnerJson(learner)); }
std::string ToJson(const std::vector<LearnerInfo>& learners) {
  return Dump({{"learners", ListOf(learners, LearnerJson)}});
}

std::string ToJson(const Job& job) { return Dump(JobJson(job)); }
std::string ToJson(const std::vector<Job>& jobs) { return Dump({{"jobs", ListOf(jobs, JobJson)}}); }

std::string ToJson(const Evaluation& evaluation) {
  Json json = StateJson(evaluation.state);
  json["rows"] = evaluation.metrics.rows;
  AddMetrics(evaluation.metrics, json);
  return Dump(json);
}

std::string ToJson(const StreamResult& result) {
  Json json = {{"model", result.model},           {"producer", result.producer},
               {"rows", result.rows()},           {"applied", result.applied},
               {"duplicates", result.duplicates}, {"refused", result.refused},
               {"position", result.position},     {"seconds", result.seconds}};
  AddMetrics(result.metrics, json);
  for (const auto& [path, outcome] : result.messages)
    json["messages"].push_back({{"path", path}, {"outcome", outcome}});
  return Dump(json);
}

std::string ToJson(const Description& description) { return description.json + "\n"; }

std::string ToJson(const DatasetInfo& dataset) { return Dump(DatasetJson(dataset)); }
std::string ToJson(const std::vector<DatasetInfo>& datasets) {
  return Dump({{"datasets", ListOf(datasets, DatasetJson)}});
}

std::string ToJson(const ModelInfo& model) {
  Json json = StateJson(model.state);
  json["task"] = model.signature.task;
  json.update(RecipeJson(model.recipe));
  json["versions"] = ListOf(model.versions, VersionJson);
  json["aliases"] = model.aliases;
  json["live"] = model.live.has_value();
  if (const auto& live = model.live) {
    json.update({{"position", live->position}, {"rows_learned", live->rows_learned}});
    if (live->base_version > 0) json["base_version"] = live->base_version;
    if (!live->quarantine.empty()) json["quarantine"] = live->quarantine;
  }
  json["inputs"] = ListOf(model.signature.inputs, FieldJson);
  json["roles"] = Json::object();
  for (const auto& [role, field] : model.signature.roles) json["roles"][role] = FieldJson(field);
  if (model.lineage) {
    json["lineage"] = model.lineage->facts;
    json["lineage"]["metrics"] = model.lineage->metrics;
  }
  json.update(ConditionJson(model));
  return Dump(json);
}

std::string ToJson(const Glance& glance) {
  Json json = {{"time", TimeText(glance.time)}};
  json.update(StateJson(glance.model.state));
  json.update(ConditionJson(glance.model));
  return Dump(json, -1);
}

std::string ToJson(const History& history) {
  Json json = Json::object();
  if (history.earliest_time) {
    json = {{"position", history.position},
            {"earliest_position", history.earliest_position},
            {"earliest_time", TimeText(*history.earliest_time)}};
  }
  json["events"] = ListOf(history.events, [](const History::Event& event) {
    return Json{{"time", TimeText(event.time)},
                {"by", event.actor},
                {"position", event.position},
                {"what", event.what}};
  });
  json["producers"] = ListOf(history.producers, [](const History::Producer& producer) {
    return Json{{"name", producer.name},
                {"by", producer.actor},
                {"time", TimeText(producer.time)},
                {"rows", producer.rows},
                {"first_position", producer.first_position},
                {"last_position", producer.last_position}};
  });
  return Dump(json);
}

std::string ToJson(const Promotion& promotion) {
  return Dump({{"model", promotion.candidate.name},
               {"promoted", promotion.promoted},
               {"incumbent", promotion.incumbent.version},
               {"candidate", promotion.candidate.version},
               {"rows", promotion.rows},
               {"measure", promotion.measure},
               {"incumbent_loss", promotion.incumbent_loss},
               {"candidate_loss", promotion.candidate_loss},
               {"gain", promotion.gain},
               {"gain_lower", promotion.gain_lower},
               {"gain_upper", promotion.gain_upper},
               {"confidence", promotion.confidence}});
}

std::string ToJson(const std::vector<ModelSummary>& models) {
  return Dump({{"models", ListOf(models, SummaryJson)}});
}

std::string ToJson(const Change& change) {
  Json json = Json::object();
  for (const auto& [key, fact] : change.facts) {
    json[key] = std::visit([](const auto& value) { return Json(value); }, fact);
  }
  return Dump(json);
}

}  // namespace learnd::client
