#pragma once

#include "core/evaluate/study.h"

namespace learnd {

// An object from each metric's name to its value.
Json MetricsJson(std::span<const Metric> metrics);

// The `rows` and `metrics` of `tested`, and `intervals`, each a lower and an upper bound. They
// have a 95% chance to cover what further rows like these would show.
absl::StatusOr<Json> Estimate(const Study& study, const Tested& tested);

// The same for trials that kept their predictions. Those of classification and regression are
// pooled. Others, such as clusters, mean nothing beyond their fold, so the folds' metrics are
// averaged.
absl::StatusOr<Json> Estimate(const Study& study, std::span<const Split> splits,
                              std::span<const TrialResult> results);

}  // namespace learnd
