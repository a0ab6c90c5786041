#include <algorithm>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "client/cli/results.h"
#include "client/cli/text.h"

namespace learnd::client {
namespace {

constexpr absl::string_view kMetricOrder[] = {"accuracy", "precision", "recall", "f1", "auc",
                                              "log_loss", "rmse",      "mae",    "r2"};
constexpr size_t kMostMatrixClasses = 30;
constexpr size_t kMostMistakes = 20;
constexpr size_t kMostInputs = 40;
constexpr size_t kMostColumnsNamed = 8;

// The parts that are not empty, with a blank line between each two.
std::string Paragraphs(std::vector<std::string> parts) {
  std::erase(parts, "");
  return absl::StrJoin(parts, "\n");
}

std::string OrElse(const Grid& grid, const char* nothing) {
  const std::string text = grid.Render();
  return text.empty() ? absl::StrCat(nothing, "\n") : text;
}

std::string Seconds(double seconds) {
  if (seconds < 100) return absl::StrFormat("%.2f s", seconds);
  return absl::FormatDuration(absl::Seconds(static_cast<int64_t>(seconds)));
}

std::string Share(double share) { return absl::StrFormat("%.4f", share); }

std::string Values(const Metrics& metrics) {
  std::vector<std::pair<std::string, double>> values(metrics.values.begin(), metrics.values.end());
  std::ranges::stable_sort(values, {}, [](const auto& value) {
    return std::ranges::find(kMetricOrder, absl::string_view(value.first));
  });
  Grid grid;
  for (const auto& [name, value] : values) {
    std::string note;
    if (name == "precision" || name == "recall" || name == "f1") {
      note = metrics.positive_label.empty() ? "mean over labels" : "of " + metrics.positive_label;
    }
    grid.Add({name, Rounded(value), note});
  }
  return grid.Render();
}

std::string Classes(const Metrics& metrics) {
  Grid grid({"label", "precision", "recall", "f1", "support"});
  for (const Metrics::Class& entry : metrics.classes) {
    grid.Add({entry.label, Share(entry.precision), Share(entry.recall), Share(entry.f1),
              Rounded(entry.support)});
  }
  return grid.Render();
}

std::string ConfusionMatrix(const Metrics& metrics) {
  std::vector<std::string> header = {"actual \\ predicted"};
  std::vector<std::vector<std::string>> rows;
  for (const Metrics::Class& entry : metrics.classes) {
    header.push_back(entry.label);
    rows.emplace_back(metrics.classes.size() + 1, "0")[0] = entry.label;
  }
  for (const Metrics::Confusion& cell : metrics.confusion) {
    rows[cell.actual][cell.predicted + 1] = Rounded(cell.weight);
  }
  Grid grid(header);
  for (auto& row : rows) grid.Add(std::move(row));
  return grid.Render();
}

std::string CommonestMistakes(const Metrics& metrics) {
  std::vector<Metrics::Confusion> mistakes = metrics.confusion;
  std::erase_if(mistakes, [](const auto& cell) { return cell.actual == cell.predicted; });
  std::ranges::stable_sort(mistakes, std::greater(), &Metrics::Confusion::weight);
  mistakes.resize(std::min(mistakes.size(), kMostMistakes));
  Grid grid({"actual", "most often mistaken for", "rows"});
  for (const Metrics::Confusion& cell : mistakes) {
    grid.Add({metrics.classes[cell.actual].label, metrics.classes[cell.predicted].label,
              Rounded(cell.weight)});
  }
  return grid.Render();
}

std::string Settings(const std::map<std::string, std::string>& settings) {
  return absl::StrJoin(settings, " ", absl::PairFormatter("="));
}

std::string RecipeText(const Recipe& recipe) {
  std::string text = absl::StrCat(recipe.learner, " ", Settings(recipe.parameters));
  for (const Recipe& child : recipe.children) absl::StrAppend(&text, " (", RecipeText(child), ")");
  return text;
}

std::string TypeText(const Field& field) {
  return absl::StrCat(TypeName(field.type),
                      field.type == ColumnType::kVector ? absl::StrCat(" of ", field.width) : "");
}

std::string Columns(const Signature& signature) {
  Grid grid({"column", "type", "role"});
  for (const auto& [role, field] : signature.roles) grid.Add({field.name, TypeText(field), role});
  const size_t shown = std::min(signature.inputs.size(), kMostInputs);
  for (const Field& field : std::span(signature.inputs).first(shown)) {
    grid.Add({field.name, TypeText(field), "input"});
  }
  const size_t rest = signature.inputs.size() - shown;
  return grid.Render() + (rest > 0 ? "and " + Count(rest, "more input") + "\n" : "");
}

std::string Versions(const ModelInfo& model) {
  std::map<uint32_t, std::vector<std::string>> aliases;
  for (const auto& [alias, version] : model.aliases) aliases[version].push_back(alias);
  Grid grid({"version", "learner", "task", "rows", "size", "origin", "created", "aliases"});
  for (const ModelInfo::Version& version : model.versions) {
    grid.Add({absl::StrCat(version.number), version.learner, version.task, Grouped(version.rows),
              ByteSize(version.bytes), version.origin, TimeText(version.created),
              absl::StrJoin(aliases[version.number], ", ")});
  }
  return grid.Render();
}

std::string ValuesInLine(const std::map<std::string, double>& values) {
  return absl::StrJoin(values, ", ", [](std::string* out, const auto& value) {
    absl::StrAppendFormat(out, "%s %.4g", value.first, value.second);
  });
}

std::string Percent(double share) { return absl::StrFormat("%.3g%%", 100 * share); }

using Facts = std::vector<std::pair<std::string, std::string>>;

void AddQuality(const std::string& name, const Monitoring::Quality& quality, Facts& facts) {
  if (quality.metrics.rows == 0) return;
  facts.emplace_back(
      name, ValuesInLine(quality.metrics.values) + " on " + Count(quality.metrics.rows, "row"));
  if (const auto& drift = quality.drift) {
    facts.emplace_back(
        "drift in errors",
        absl::StrFormat("loss rose from %.3g to %.3g after row %d, seen at %s", drift->loss_before,
                        drift->loss_after, drift->position, TimeText(drift->time)));
  }
}

// What both `model show` and `watch` give.
Facts Condition(const ModelInfo& model) {
  const Monitoring& monitoring = model.monitoring;
  Facts facts;
  AddQuality("before learning", monitoring.learned, facts);
  AddQuality("as served", monitoring.served, facts);
  std::vector<std::string> drifted;
  std::vector<std::string> missing;
  for (const auto& [name, rate, drift_time] : monitoring.columns) {
    if (drift_time && drifted.size() < kMostColumnsNamed)
      drifted.push_back(name + " at " + TimeText(*drift_time));
    if (rate >= 0.001 && missing.size() < kMostColumnsNamed)
      missing.push_back(name + " " + Percent(rate));
  }
  if (!drifted.empty()) facts.emplace_back("drift in inputs", absl::StrJoin(drifted, ", "));
  if (!missing.empty())
    facts.emplace_back("missing cells", Percent(monitoring.missing_rate) + " (" +
                                            absl::StrJoin(missing, ", ") + ")");
  if (monitoring.unseen_categories_per_row > 0)
    facts.emplace_back("unseen categories",
                       absl::StrFormat("%.3g a row", monitoring.unseen_categories_per_row));
  if (const Guard guard = model.live ? model.live->guard : Guard(); guard.factor > 0) {
    facts.emplace_back("guard", guard.stand_in == 0 ? absl::StrCat("factor ", guard.factor)
                                                    : absl::StrCat("version ", guard.stand_in,
                                                                   " answers for the live head"));
  }
  return facts;
}

std::string Splits(const std::vector<Split>& splits) {
  Grid grid(
      {"alias", "side", "version", "calls", "rows", "failures", "ms a call", "labelled", "loss"});
  for (const Split& split : splits) {
    for (const Split::Side* side : {&split.incumbent, &split.candidate}) {
      grid.Add({split.alias,
                side == &split.incumbent
                    ? "incumbent"
                    : absl::StrCat(split.shadow ? "shadow " : "canary ", split.percent, "%"),
                absl::StrCat(side->version), Grouped(side->calls), Grouped(side->rows),
                Grouped(side->failures),
                absl::StrFormat(
                    "%.3f", 1000 * side->seconds / std::max(1.0, static_cast<double>(side->calls))),
                Grouped(split.labelled_rows), split.labelled_rows > 0 ? Rounded(side->loss) : "-"});
    }
  }
  return grid.Render();
}

}  // namespace

std::string Reference(const ModelState& state) {
  return state.version == 0 ? state.name : absl::StrCat(state.name, "@", state.version);
}

Change ChangeTo(const ModelState& state, std::string sentence) {
  Change change = {std::move(sentence), {{"model", state.name}}};
  change.facts.emplace_back(state.version > 0 ? "version" : "position",
                            state.version > 0 ? uint64_t{state.version} : state.position);
  return change;
}

absl::string_view StateName(Job::State state) {
  constexpr absl::string_view kNames[] = {"unknown",   "queued", "running",
                                          "succeeded", "failed", "cancelled"};
  return kNames[static_cast<size_t>(state)];
}

std::string TimeText(absl::Time time) {
  return absl::FormatTime("%Y-%m-%dT%H:%M:%SZ", time, absl::UTCTimeZone());
}

std::string ToText(const ServerStatus& status) {
  Grid grid;
  grid.Add({"version", status.version});
  grid.Add({"uptime", Seconds(status.uptime_seconds)});
  grid.Add({"threads", absl::StrCat(status.threads, " (", status.cpu_level, ")")});
  grid.Add(
      {"memory", ByteSize(status.resident_bytes) + " of " + ByteSize(status.memory_limit_bytes)});
  grid.Add({"models", Grouped(status.models)});
  grid.Add({"data sets", Grouped(status.datasets)});
  grid.Add({"active jobs", Grouped(status.active_jobs)});
  return grid.Render();
}

std::string ToText(const LearnerInfo& learner) {
  std::string text = Printable(absl::StrCat(learner.name, ": ", learner.summary)) + "\n" +
                     Printable("tasks: " + absl::StrJoin(learner.tasks, ", ")) +
                     (learner.online ? "; learns online\n" : "\n");
  for (const LearnerInfo::Parameter& parameter : learner.parameters) {
    absl::StrAppend(&text, "\n  ", Printable(parameter.name), "=",
                    Printable(parameter.default_value), "  (",
                    Printable(parameter.allowed.empty() ? parameter.type : parameter.allowed),
                    ")\n      ", Printable(parameter.help), "\n");
  }
  return text;
}

std::string ToText(const std::vector<LearnerInfo>& learners) {
  Grid grid({"learner", "tasks", "online", "summary"});
  for (const LearnerInfo& learner : learners) {
    grid.Add({learner.name, absl::StrJoin(learner.tasks, ", "), learner.online ? "yes" : "no",
              learner.summary});
  }
  return grid.Render();
}

std::string ToText(const Job& job) {
  if (job.state != Job::State::kSucceeded) {
    return Printable(absl::StrCat("job ", job.id, job.model.empty() ? "" : " for model ", job.model,
                                  ": ", StateName(job.state))) +
           "\n";
  }
  if (job.version == 0) return FindingsText(job.findings);
  return Printable(absl::StrCat("trained ", job.model, "@", job.version, ": ", job.task, " by ",
                                job.learner, " on ", Count(job.rows, "row"), " in ",
                                Seconds(job.seconds))) +
         "\n" + (job.findings.empty() ? "" : "\n" + FindingsText(job.findings));
}

std::string ToText(const std::vector<Job>& jobs) {
  Grid grid({"job", "model", "learner", "state", "seconds", "created", "detail"});
  for (const Job& job : jobs) {
    std::string detail = job.error;
    if (job.version > 0) detail = absl::StrCat("version ", job.version);
    if (job.state == Job::State::kRunning) {
      detail = absl::StrFormat("%s %.0f%%", job.stage, job.fraction * 100);
    }
    grid.Add({absl::StrCat(job.id), job.model, job.learner, std::string(StateName(job.state)),
              absl::StrFormat("%.2f", job.seconds), TimeText(job.created), detail});
  }
  return OrElse(grid, "no jobs");
}

std::string ToText(const Evaluation& evaluation) {
  const auto& [state, metrics] = evaluation;
  const std::string position =
      state.version == 0 ? absl::StrCat(" at position ", Grouped(state.position)) : "";
  return Paragraphs({absl::StrCat(Printable(Reference(state)), position, " on ",
                                  Count(metrics.rows, "row"), "\n"),
                     Values(metrics), Classes(metrics),
                     metrics.classes.size() <= kMostMatrixClasses ? ConfusionMatrix(metrics)
                                                                  : CommonestMistakes(metrics)});
}

std::string ToText(const StreamResult& result) {
  std::string summary = absl::StrCat(Printable(result.model),
                                     result.late_labels ? " took the labels of " : " learned ",
                                     Grouped(result.applied), " of ", Count(result.rows(), "row"),
                                     " in ", Seconds(result.seconds));
  if (result.duplicates > 0)
    absl::StrAppend(&summary, "; ", Grouped(result.duplicates), " sent before");
  if (result.refused > 0) absl::StrAppend(&summary, "; ", Grouped(result.refused), " refused");
  absl::StrAppend(&summary, "; now at position ", Grouped(result.position), "\n");
  const std::string values = Values(result.metrics);
  const char* method = result.late_labels ? "the predictions as they were served:\n"
                                          : "each row scored before it was learned:\n";
  return Paragraphs({summary, values.empty() ? "" : method + values});
}

std::string ToText(const DatasetInfo& dataset) {
  return absl::StrCat("stored dataset:", Printable(dataset.name), ": ", Count(dataset.rows, "row"),
                      ", ", Count(dataset.column_count, "column"), ", ", ByteSize(dataset.bytes),
                      "\n");
}

std::string ToText(const std::vector<DatasetInfo>& datasets) {
  Grid grid({"data set", "rows", "columns", "size", "created", "roles"});
  for (const DatasetInfo& dataset : datasets) {
    grid.Add({dataset.name, Grouped(dataset.rows), Grouped(dataset.column_count),
              ByteSize(dataset.bytes), TimeText(dataset.created), Settings(dataset.columns.roles)});
  }
  return OrElse(grid, "no data sets");
}

std::string ToText(const ModelInfo& model) {
  Grid summary;
  summary.Add({"model", Reference(model.state)});
  summary.Add({"task", model.signature.task});
  summary.Add({"learner", RecipeText(model.recipe)});
  if (const auto& live = model.live) {
    summary.Add({"live head", absl::StrCat(live->learner, " at position ", Grouped(live->position),
                                           ", ", Count(live->rows_learned, "row"), " learned",
                                           live->base_version > 0
                                               ? absl::StrCat(" since version ", live->base_version)
                                               : "")});
    if (!live->quarantine.empty()) summary.Add({"quarantined", live->quarantine});
  }
  if (const auto& lineage = model.lineage) {
    for (const auto& [name, fact] : lineage->facts)
      summary.Add({absl::StrReplaceAll(name, {{"_", " "}}), fact});
    if (!lineage->metrics.empty()) summary.Add({"scores", ValuesInLine(lineage->metrics)});
  }
  for (const auto& [name, fact] : Condition(model)) summary.Add({name, fact});
  return Paragraphs(
      {summary.Render(), Versions(model), Splits(model.splits), Columns(model.signature)});
}

std::string ToText(const Glance& glance) {
  const ModelState& state = glance.model.state;
  std::string line = absl::StrCat(TimeText(glance.time), " ", Reference(state),
                                  state.version == 0 ? " at " + Grouped(state.position) : "");
  for (const auto& [name, fact] : Condition(glance.model))
    absl::StrAppend(&line, " | ", name, ": ", fact);
  return Printable(line) + "\n" + Splits(glance.model.splits);
}

std::string ToText(const History& history) {
  const auto by = [](const std::string& actor) { return actor.empty() ? "-" : actor; };
  Grid events({"time", "by", "position", "change"});
  for (const History::Event& event : history.events)
    events.Add({TimeText(event.time), by(event.actor), absl::StrCat(event.position), event.what});
  Grid producers({"producer", "by", "rows", "from", "to", "last sent"});
  for (const History::Producer& producer : history.producers) {
    producers.Add({producer.name, by(producer.actor), Grouped(producer.rows),
                   absl::StrCat(producer.first_position), absl::StrCat(producer.last_position),
                   TimeText(producer.time)});
  }
  const std::string reach =
      !history.earliest_time
          ? ""
          : absl::StrCat("the live head is at position ", history.position, ", and can go back to ",
                         history.earliest_position, " (", TimeText(*history.earliest_time), ")\n");
  return Paragraphs({events.Render(), producers.Render(), reach});
}

std::string ToText(const Promotion& promotion) {
  Grid grid({"", "model", promotion.measure});
  grid.Add({"incumbent", Reference(promotion.incumbent), Rounded(promotion.incumbent_loss)});
  grid.Add({"candidate", Reference(promotion.candidate), Rounded(promotion.candidate_loss)});
  return Paragraphs(
      {grid.Render(),
       absl::StrCat("gain ", Percent(promotion.gain), " on ", Count(promotion.rows, "row"),
                    "; from ", Percent(promotion.gain_lower), " to ", Percent(promotion.gain_upper),
                    " with ", Percent(promotion.confidence), " confidence\n",
                    promotion.promoted
                        ? "promoted " + Printable(Reference(promotion.candidate)) + "\n"
                        : "")});
}

std::string ToText(const std::vector<ModelSummary>& models) {
  Grid grid({"model", "learner", "task", "versions", "latest", "live position"});
  for (const ModelSummary& model : models) {
    grid.Add({model.name, model.learner, model.task, Grouped(model.versions),
              model.latest_version > 0 ? absl::StrCat(model.latest_version) : "-",
              model.live ? Grouped(model.position) : "-"});
  }
  return OrElse(grid, "no models");
}

std::string ToText(const Change& change) { return Printable(change.sentence) + "\n"; }

}  // namespace learnd::client
