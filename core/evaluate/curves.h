#pragma once

#include "core/evaluate/study.h"

// What a classifier's probabilities are worth at each threshold.

namespace learnd {

// Calling the rows of at least this probability positive gives these weights of rows.
struct OperatingPoint {
  double probability = 0;
  double true_positives = 0;
  double false_positives = 0;
};

// One for each distinct probability, from the highest down. With more than two labels, each pair
// of a row and a label is a case, and a sample of the rows may stand for all.
absl::StatusOr<std::vector<OperatingPoint>> Sweep(const Study& study, const Tested& tested);

// Lists of [x, y]: `roc`, `precision_recall` and `calibration` for labels, or for amounts the
// `residuals` against the predictions. Each has at most 1,000 points.
absl::StatusOr<Json> Curves(const Study& study, const Tested& tested);

}  // namespace learnd
