#pragma once

#include <cstdint>
#include <optional>

namespace learnd {

// Two models' losses on the same rows, for a paired t-test.
struct PairedLosses {
  // How much lower the candidate's mean loss is, as a share of the size of the incumbent's.
  struct Gain {
    double estimate = 0;
    double lower = 0;
    double upper = 0;
  };

  uint64_t pairs = 0;
  double incumbent = 0;
  double candidate = 0;
  double squared_differences = 0;

  void Add(double incumbent_loss, double candidate_loss);
  // With a two-sided interval of this coverage. Nothing with fewer than two pairs.
  std::optional<Gain> Compare(double confidence) const;
};

}  // namespace learnd
