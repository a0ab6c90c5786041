#pragma once

#include "core/evaluate/study.h"

// The probability from which the positive one of two labels is predicted.

namespace learnd {

struct Threshold {
  std::string positive_label;
  double probability = 0.5;

  // A classifier's `outputs`, with its predictions decided anew.
  absl::StatusOr<Table> Apply(const Table& outputs) const;
};

class ThresholdGoal {
 public:
  static ParameterSpec Parameter();
  static absl::StatusOr<ThresholdGoal> Parse(const std::string& text);

  absl::StatusOr<Threshold> Choose(const Study& study, const Tested& tested) const;

 private:
  enum class Kind : uint8_t { kF, kPrecision, kRecall, kCosts };

  // Higher is better. Nothing if the floor is not met.
  std::optional<double> Worth(double hits, double false_alarms, double positives) const;

  Kind kind_ = Kind::kF;
  double amount_ = 1;  // Beta, the floor, or the cost of a miss over that of a false alarm.
};

}  // namespace learnd
