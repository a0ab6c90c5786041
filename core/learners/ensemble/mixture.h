#pragma once

#include <span>
#include <vector>

namespace learnd {

// Added to each probability, so that no row is impossible under every member.
inline constexpr double kLeastMixedProbability = 1e-9;

struct Mixture {
  std::vector<double> shares;  // Not negative, and adding up to 1.
  std::vector<double> terms;
};

// The weighted mean of some members that has the least log loss or squared error. terms[i] has,
// for each row, the probability that member i gives its label, or else the member's error.
// `weights` are the rows', or empty.
Mixture BestMixture(std::span<const std::vector<double>> terms, std::span<const double> weights,
                    bool classifies);

}  // namespace learnd
