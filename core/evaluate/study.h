#pragma once

#include "core/evaluate/trials.h"

namespace learnd {

// A model's outputs for rows of a study that it has not seen.
struct Tested {
  std::vector<uint32_t> rows;  // In any order.
  Table predictions;
};

// A data set with all that is decided once for its trials: the task, the labels and the order in
// which rows are held out.
class Study {
 public:
  // `options` has `split` and `seed`, and perhaps `positive` and `metric`.
  static absl::StatusOr<Study> Open(const Dataset& data, const Task& task,
                                    const Parameters& options, const Catalog& catalog,
                                    FitContext& context);
  // The task that the resolved `recipe` would have on `data`.
  static absl::StatusOr<const Task*> TaskOf(const Recipe& recipe, const Dataset& data,
                                            const Catalog& catalog);

  const Dataset& data;
  const Task& task;
  const Catalog& catalog;
  FitContext& context;
  Splitter splitter;
  uint64_t seed = 0;
  RowSet rows;  // Those whose weight is not 0.
  std::string metric;

  // The rest is for classification and regression.
  Schema inputs;
  Strings labels;
  std::string positive_label;  // If one was named.
  // For each row of the data: its value or its label's index. NaN if it has none, or no weight.
  std::vector<double> targets;
  std::vector<double> weights;  // Empty if all are 1.

  bool supervised() const { return !targets.empty(); }
  double Weight(size_t row) const { return weights.empty() ? 1 : weights[row]; }
  // The index of the positive one of two labels.
  size_t Positive() const { return positive_label == labels[0] ? 0 : 1; }
  Dataset Select(const Buffer<uint32_t>& chosen) const {
    return {data.table.Select(chosen), data.use};
  }

  // Takes the labels of a classifier's `outputs`, which include those of the rows to be scored.
  void AdoptLabels(const Table& outputs);
  // `recipe` held to the study's task, which a few of the rows might not suggest.
  Recipe Pinned(Recipe recipe) const;
  // By the options `folds` and `holdout`. With auto, there are fewer folds for more rows.
  absl::StatusOr<std::vector<Split>> Splits(const RowSet& some, const Parameters& options) const;
  // Runs `plan` with a trial added for each recipe and each split. The results are by recipe.
  absl::StatusOr<std::vector<std::vector<TrialResult>>> Run(std::span<const Recipe> recipes,
                                                            std::span<const Split> splits,
                                                            absl::string_view stage,
                                                            TrialPlan plan = {}) const;
  // The same for one recipe, whose failure is an error.
  absl::StatusOr<std::vector<TrialResult>> RunOne(
      const Recipe& recipe, std::span<const Split> splits, absl::string_view stage,
      TrialPlan plan = {.keeps_predictions = true}) const;

  // The mean of `metric` over the trials that have it.
  absl::StatusOr<double> Mean(
      std::span<const TrialResult> results,
      std::vector<Metric> TrialResult::* side = &TrialResult::held_out) const;
  // A value of `metric` in a form of which less is better.
  double AsLoss(double value) const;
  absl::StatusOr<Metrics> Score(const Tested& tested) const;
};

// The options that a study reads.
ParameterSpec FoldsParameter(const char* default_value);
ParameterSpec HoldoutParameter();
ParameterSpec PositiveParameter();
ParameterSpec MetricParameter();

// The predictions that `results` kept for `splits`.
absl::StatusOr<Tested> Pool(std::span<const Split> splits, std::span<const TrialResult> results);

std::optional<double> FindMetric(std::span<const Metric> metrics, absl::string_view name);

}  // namespace learnd
