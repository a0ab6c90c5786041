#include "core/evaluate/tasks.h"

#include <algorithm>

#include "core/evaluate/scorers.h"
#include "core/features/supervised.h"

namespace learnd {
namespace {

absl::StatusOr<LabelledRows> ReadTraining(const Dataset& training, const Task& task) {
  Signature signature{.task = &task};
  for (const auto& [role, name] : training.use.roles) {
    const Column* column = training.role(role);
    signature.roles[role] = {name, column == nullptr ? ColumnType::kNumber : column->type()};
  }
  if (!signature.roles.contains(kTargetRole)) return Invalid("a baseline needs a target column");
  std::vector<std::string> notes;
  return ReadLabelledRows(training, signature, Parameters(), notes);
}

double WeightOf(const LabelledRows& rows, size_t row) {
  return rows.weights.empty() ? 1 : rows.weights[row];
}

absl::StatusOr<Table> PredictLabelShares(const Dataset& training, const Table& rows) {
  ASSIGN_OR_RETURN(const LabelledRows seen, ReadTraining(training, ClassificationTask()));
  std::vector<double> weights(seen.labels.size());
  double total = 0;
  for (size_t row = 0; row < seen.classes.size(); ++row) {
    weights[seen.classes[row]] += WeightOf(seen, row);
    total += WeightOf(seen, row);
  }
  const auto commonest = static_cast<int32_t>(std::ranges::max_element(weights) - weights.begin());
  std::vector<double> shares(rows.rows() * weights.size());
  for (size_t i = 0; i < shares.size(); ++i) shares[i] = weights[i % weights.size()] / total;
  return ClassificationOutput(std::vector<int32_t>(rows.rows(), commonest), std::move(shares),
                              seen.labels);
}

absl::StatusOr<Table> PredictMean(const Dataset& training, const Table& rows) {
  ASSIGN_OR_RETURN(const LabelledRows seen, ReadTraining(training, RegressionTask()));
  double total = 0;
  double mean = 0;
  for (size_t row = 0; row < seen.values.size(); ++row) {
    total += WeightOf(seen, row);
    mean += WeightOf(seen, row) / total * (seen.values[row] - mean);
  }
  const Buffer<double> means(std::vector<double>(rows.rows(), mean));
  return Table({{kPredictionColumn, Column::Numbers(means)}});
}

absl::StatusOr<Table> ScoreAllAlike(const Dataset& /*training*/, const Table& rows) {
  return Table({{kScoreColumn, Column::Numbers(Buffer<double>(std::vector<double>(rows.rows())))}});
}

}  // namespace

const Task& ClassificationTask() {
  static const Task task{.name = "classification",
                         .roles = {{kTargetRole, true}, {kWeightRole, false}},
                         .outputs = {kPredictionColumn, kProbabilitiesColumn},
                         .default_split = Task::Split::kStratified,
                         .main_metric = "log_loss",
                         .make_scorer = MakeClassificationScorer,
                         .baseline = PredictLabelShares};
  return task;
}

const Task& RegressionTask() {
  static const Task task{.name = "regression",
                         .roles = {{kTargetRole, true}, {kWeightRole, false}},
                         .outputs = {kPredictionColumn},
                         .main_metric = "rmse",
                         .make_scorer = MakeRegressionScorer,
                         .baseline = PredictMean};
  return task;
}

const Task& AnomalyTask() {
  static const Task task{.name = "anomaly",
                         .roles = {{kTargetRole, false}, {kWeightRole, false}},
                         .outputs = {kScoreColumn},
                         .main_metric = "auc",
                         .higher_is_better = true,
                         .make_scorer = MakeAnomalyScorer,
                         .baseline = ScoreAllAlike};
  return task;
}

const Task& TransformTask() {
  static const Task task{.name = "transform", .roles = {{kTargetRole, true}, {kWeightRole, false}}};
  return task;
}

}  // namespace learnd
