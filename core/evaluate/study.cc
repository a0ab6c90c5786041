#include "core/evaluate/study.h"

#include "core/data/builders.h"
#include "core/data/concatenate.h"
#include "core/evaluate/tasks.h"
#include "core/evaluate/truth.h"
#include "core/features/supervised.h"
#include "core/model/recipes.h"

namespace learnd {
namespace {

using Type = ParameterSpec::Type;

absl::Status ReadTargets(Study& study) {
  std::vector<std::string> notes;
  const Dataset plain = WithoutSplitRoles(study.data);
  ASSIGN_OR_RETURN(const Signature signature,
                   ChooseSignature(plain, std::array{&study.task}, {}, Extent::kWhole, notes));
  ASSIGN_OR_RETURN(LabelledRows read, ReadLabelledRows(plain, signature, {}, notes));
  study.inputs = signature.inputs;
  study.labels = std::move(read.labels);
  study.targets.assign(plain.table.rows(), NAN);
  for (size_t i = 0; i < read.table.rows(); ++i) {
    study.targets[read.kept.empty() ? i : read.kept[i]] =
        study.labels.empty() ? read.values[i] : read.classes[i];
  }
  if (study.positive_label.empty() ||
      (study.labels.size() == 2 && std::ranges::contains(study.labels, study.positive_label))) {
    return absl::OkStatus();
  }
  return Invalid("the positive label ", Quoted(study.positive_label),
                 " is not one of exactly two labels");
}

}  // namespace

absl::StatusOr<Study> Study::Open(const Dataset& data, const Task& task, const Parameters& options,
                                  const Catalog& catalog, FitContext& context) {
  RETURN_IF_ERROR(context.CheckCancelled());
  if (data.table.rows() == 0) return Invalid("the data has no rows");
  if (task.make_scorer == nullptr) return Invalid("a ", task.name, " has no metrics");
  Study study = {data, task, catalog, context};
  study.seed = options.Integer("seed");
  const bool named = options.Has("metric") && !options.IsAuto("metric");
  study.metric = named ? options.Text("metric") : task.main_metric;
  if (options.Has("positive")) study.positive_label = options.Text("positive");
  if (&task == &ClassificationTask() || &task == &RegressionTask()) {
    RETURN_IF_ERROR(ReadTargets(study));
  }
  ASSIGN_OR_RETURN(study.weights, RowWeights(data));
  std::vector<uint32_t> rows;
  rows.reserve(data.table.rows());
  for (uint32_t row = 0; row < data.table.rows(); ++row) {
    if (study.Weight(row) > 0) rows.push_back(row);
  }
  study.rows = std::move(rows);
  ASSIGN_OR_RETURN(study.splitter,
                   Splitter::For(data, study.rows, task, options.Text("split"), study.seed));
  return study;
}

absl::StatusOr<const Task*> Study::TaskOf(const Recipe& recipe, const Dataset& data,
                                          const Catalog& catalog) {
  const std::vector<const Task*> tasks = PossibleTasks(recipe, catalog);
  if (tasks.empty()) return Invalid("learner ", Quoted(recipe.learner), " has no task to do");
  if (tasks.size() == 1) return tasks[0];
  const auto labels = recipe.parameters.find("labels");
  if (labels != recipe.parameters.end() && !labels->second.empty()) return &ClassificationTask();
  return InferTask(data, Extent::kWhole);
}

void Study::AdoptLabels(const Table& outputs) {
  const Strings before = std::exchange(labels, outputs.Find(kProbabilitiesColumn)->element_names());
  const Dictionary after(labels.span());
  for (double& target : targets) {
    if (!std::isnan(target)) target = after.Find(before[static_cast<size_t>(target)]);
  }
}

Recipe Study::Pinned(Recipe recipe) const {
  HandDown("task", "auto", task.name, catalog, recipe);
  return recipe;
}

absl::StatusOr<std::vector<Split>> Study::Splits(const RowSet& some,
                                                 const Parameters& options) const {
  double share = options.Real("holdout");
  if (share == 0 && options.IsAuto("folds") && some.size() >= 10'000) share = 0.2;
  if (share > 0) {
    ASSIGN_OR_RETURN(const Split split, splitter.HoldOut(some, share));
    return std::vector{split};
  }
  if (!options.IsAuto("folds")) return splitter.Folds(some, options.Integer("folds"));
  const size_t possible = splitter.Parts(some, 6).size() - (splitter.by_time() ? 1 : 0);
  return splitter.Folds(some, std::clamp<size_t>(possible, 2, some.size() < 1000 ? 5 : 3));
}

absl::StatusOr<std::vector<std::vector<TrialResult>>> Study::Run(std::span<const Recipe> recipes,
                                                                 std::span<const Split> splits,
                                                                 absl::string_view stage,
                                                                 TrialPlan plan) const {
  plan.labels = labels;
  plan.positive_label = positive_label;
  for (const Recipe& recipe : recipes) {
    const Recipe pinned = Pinned(recipe);
    for (const Split& split : splits) plan.trials.push_back({pinned, split});
  }
  ASSIGN_OR_RETURN(std::vector<TrialResult> all, RunTrials(data, plan, catalog, context, stage));
  std::vector<std::vector<TrialResult>> results(recipes.size());
  for (size_t i = 0; i < all.size(); ++i) results[i / splits.size()].push_back(std::move(all[i]));
  return results;
}

absl::StatusOr<std::vector<TrialResult>> Study::RunOne(const Recipe& recipe,
                                                       std::span<const Split> splits,
                                                       absl::string_view stage,
                                                       TrialPlan plan) const {
  ASSIGN_OR_RETURN(auto results, Run({&recipe, 1}, splits, stage, std::move(plan)));
  for (size_t fold = 0; fold < splits.size(); ++fold) {
    RETURN_IF_ERROR(WithContext(absl::StrCat("fold ", fold + 1), results[0][fold].status));
  }
  return std::move(results[0]);
}

absl::StatusOr<double> Study::Mean(std::span<const TrialResult> results,
                                   std::vector<Metric> TrialResult::* side) const {
  double sum = 0;
  size_t count = 0;
  std::vector<std::string> others;
  for (const TrialResult& result : results) {
    RETURN_IF_ERROR(result.status);
    const std::optional<double> value = FindMetric(result.*side, metric);
    sum += value.value_or(0);
    count += value ? 1 : 0;
  }
  if (count > 0) return sum / count;
  for (const Metric& other : results[0].*side) others.push_back(other.name);
  return Invalid("the held-out rows give no ", Quoted(metric), others.empty() ? "" : "; they give ",
                 QuotedList(others));
}

double Study::AsLoss(double value) const {
  constexpr std::array kErrors = {"log_loss", "rmse", "mae", "inertia"};
  const bool higher_is_better =
      metric == task.main_metric ? task.higher_is_better : !std::ranges::contains(kErrors, metric);
  return higher_is_better ? -value : value;
}

absl::StatusOr<Metrics> Study::Score(const Tested& tested) const {
  std::vector<NamedColumn> columns;  // Only these, since the table may be wide.
  const Buffer<uint32_t> chosen = tested.rows;
  for (const char* role : {kTargetRole, kWeightRole}) {
    if (const Column* column = data.role(role)) {
      columns.emplace_back(data.use.roles.at(role), column->Select(chosen));
    }
  }
  const Dataset truth =
      supervised() ? Dataset{Table(std::move(columns)), data.use} : Select(chosen);
  const std::unique_ptr<Scorer> scorer = task.make_scorer({.positive_label = positive_label});
  RETURN_IF_ERROR(scorer->Add(tested.predictions, truth));
  return scorer->Result();
}

ParameterSpec FoldsParameter(const char* default_value) {
  const bool automatic = absl::string_view(default_value) == "auto";
  return {"folds",
          Type::kInteger,
          default_value,
          absl::StrCat("How many parts of the rows are held out in turn.",
                       automatic ? " auto is 5, then 3 from 1,000 rows, and from 10,000 rows one "
                                   "hold-out of a fifth."
                                 : ""),
          2,
          1000};
}

ParameterSpec HoldoutParameter() {
  return {"holdout", Type::kReal,
          "0",       "If not 0, the share of the rows to hold out once, in place of folds.",
          0,         0.95};
}

ParameterSpec PositiveParameter() {
  return {"positive", Type::kText, "",
          "Of two labels, the one that precision and recall are of. By default the later in sorted "
          "order."};
}

ParameterSpec MetricParameter() {
  return {"metric", Type::kText, "auto",
          "Any that evaluate gives. auto is the task's own, such as log_loss or rmse."};
}

absl::StatusOr<Tested> Pool(std::span<const Split> splits, std::span<const TrialResult> results) {
  Tested tested;
  std::vector<Table> parts;
  for (size_t i = 0; i < splits.size(); ++i) {
    RETURN_IF_ERROR(results[i].status);
    tested.rows.insert(tested.rows.end(), splits[i].held_out.begin(), splits[i].held_out.end());
    parts.push_back(results[i].predictions);
  }
  ASSIGN_OR_RETURN(tested.predictions, Concatenate(parts));
  return tested;
}

std::optional<double> FindMetric(std::span<const Metric> metrics, absl::string_view name) {
  const auto found = std::ranges::find(metrics, name, &Metric::name);
  return found == metrics.end() ? std::nullopt : std::optional(found->value);
}

}  // namespace learnd
