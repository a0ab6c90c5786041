#pragma once

#include <array>

#include "core/learners/spam/steps.h"
#include "core/model/state.h"

namespace learnd {

// Scores are log odds, kept within this of 0.
inline constexpr double kLargestScore = 32;

// The score above which a message is spam, from the scores that messages had before they were
// learned. It is the quantile of ham that meets the target rate of false positives, with these
// exceptions:
//   - ham counts only as far as its label is trusted;
//   - until ten false positives are expected, it is at least 0, and at least what a normal
//     distribution fitted to the ham gives;
//   - it is below 0 only where that catches spam;
//   - it is above the mean of spam only as far as the number of ham justifies, so that a filter
//     that has seen little ham still makes the mistakes from which it can learn.
class Threshold {
 public:
  explicit Threshold(double false_positive_rate);
  absl::Status Load(const StateReader& state);
  void Save(StateWriter state) const;

  void Count(bool spam, double score, Direction direction);
  double Compute() const;
  double false_positive_rate() const { return rate_; }

 private:
  static constexpr size_t kBins = 512;
  using Histogram = std::array<int32_t, kBins>;

  double rate_;
  double deviations_;  // The normal quantile of 1 - rate_.
  Histogram ham_{};
  Histogram spam_{};
  std::array<double, kBins> ham_trust_{};
};

}  // namespace learnd
