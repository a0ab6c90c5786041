#pragma once

#include "core/model/learner.h"

// A model's outputs for many rows, within a job.

namespace learnd {

// Model::Predict with `for_scoring`, in parallel. A category's dictionary may come in any order.
absl::StatusOr<Table> PredictInParallel(const Model& model, const Table& rows,
                                        const FitContext& context);

// For each row of a model's output `table`, the predicted value if `labels` is empty, or else the
// probability of each of them, some of which the model may lack. With `votes`, 1 for the label that
// it predicts and 0 for the others.
absl::StatusOr<std::vector<double>> OutputNumbers(const Table& table, const Strings& labels,
                                                  bool votes = false);

// `table` with `column` in place of the one called `name`, or else after the last.
Table WithNamedColumn(const Table& table, const std::string& name, Column column);

}  // namespace learnd
