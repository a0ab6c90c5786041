#pragma once

#include <vector>

#include "core/model/state.h"

namespace learnd {

// The score above which a row is an anomaly. It has the best F1 on the labelled rows if they are of
// both kinds, and otherwise the share `contamination` of all scores lies above it.
class AnomalyThreshold {
 public:
  static constexpr size_t kMostLabelled = 4096;

  // Scores are 0 or more.
  void AddScore(double score, double weight);
  void AddLabelled(double score, bool anomalous, double weight);
  // Sets value(), and then forgets all but an even spread of kMostLabelled labelled rows.
  void Choose(double contamination);

  double value() const { return value_; }
  // Below 0 unless labels decided.
  double f1() const { return f1_; }

  void Save(StateWriter state) const;
  absl::Status Load(const StateReader& state);
  size_t MemoryBytes() const { return 8 * (histogram_.size() + 2 * scores_.size()); }

 private:
  bool ChooseByLabels();

  std::vector<double> histogram_;  // By the logarithm of the score.
  std::vector<double> scores_;
  std::vector<double> signed_weights_;  // Below 0 for a normal row.
  double value_ = 1e300;
  double f1_ = -1;
};

}  // namespace learnd
