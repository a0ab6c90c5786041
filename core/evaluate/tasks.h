#pragma once

#include "core/model/task.h"

namespace learnd {

inline constexpr char kPredictionColumn[] = "prediction";
inline constexpr char kProbabilitiesColumn[] = "probabilities";
inline constexpr char kScoreColumn[] = "score";

// Roles: target, and optionally weight. Outputs: "prediction", a category whose dictionary is the
// model's labels, and "probabilities", a vector of doubles whose element names are the same.
const Task& ClassificationTask();

// Roles as above. Output: "prediction", a number.
const Task& RegressionTask();

// Roles, both optional: weight, and target, whose labels serve to evaluate and perhaps to set a
// threshold. Output: "score", a number on the model's own scale, higher meaning stranger.
const Task& AnomalyTask();

// Turns columns into other columns, as a step of a pipeline. Roles as for regression. No metrics.
const Task& TransformTask();

}  // namespace learnd
