#include <algorithm>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "client/cli/results.h"
#include "client/cli/text.h"

namespace learnd::client {
namespace {

constexpr absl::string_view kMetricOrder[] = {"accuracy", "precision", "recall", "f1", "auc",
                                              "log_loss", "rmse",      "mae",    "r2"};
constexpr size_t kMostMatrixClasses = 30;
constexpr size_t kMostMistakes = 20;
constexpr size_t kMostInputs = 40;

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

}  // namespace

std::string Reference(const ModelState& state) {
  return state.version == 0 ? state.name : absl::StrCat(state.name, "@", state.version);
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
    return Printable(
               absl::StrCat("job ", job.id, " for model ", job.model, ": ", StateName(job.state))) +
           "\n";
  }
  return Printable(absl::StrCat("trained ", job.model, "@", job.version, ": ", job.task, " by ",
                                job.learner, " on ", Count(job.rows, "row"), " in ",
                                Seconds(job.seconds))) +
         "\n";
}

std::string ToText(const std::vector<Job>& jobs) {
  Grid grid({"job", "model", "learner", "state", "seconds", "created", "detail"});
  for (const Job& job : jobs) {
    std::string detail = job.error;
    if (job.state == Job::State::kSucceeded) detail = absl::StrCat("version ", job.version);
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
  std::string summary =
      absl::StrCat(Printable(result.model), " learned ", Grouped(result.applied), " of ",
                   Count(result.rows(), "row"), " in ", Seconds(result.seconds));
  if (result.duplicates > 0)
    absl::StrAppend(&summary, "; ", Grouped(result.duplicates), " sent before");
  if (result.refused > 0) absl::StrAppend(&summary, "; ", Grouped(result.refused), " refused");
  absl::StrAppend(&summary, "; now at position ", Grouped(result.position), "\n");
  const std::string values = Values(result.metrics);
  return Paragraphs(
      {summary, values.empty() ? "" : "each row scored before it was learned:\n" + values});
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
  return Paragraphs({summary.Render(), Versions(model), Columns(model.signature)});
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
