#include "core/learners/linear/margin_mixer.h"

#include <algorithm>

namespace learnd {
namespace {

constexpr double kLongestMemory = 2000;
constexpr double kLargestShare = 2;
constexpr double kPriorStrength = 2;
constexpr int kSweeps = 2;

}  // namespace

inline double MarginMixer::Curvature(size_t i, size_t j) const {
  return quadratic_[std::max(i, j)][std::min(i, j)] + (i == j ? kPriorStrength : 0);
}

inline double MarginMixer::Slope(size_t i) const {
  return Curvature(i, 0) * shares_[0] + Curvature(i, 1) * shares_[1] +
         Curvature(i, 2) * shares_[2] - linear_[i] - kPriorStrength * prior_[i];
}

// The margins are nearly equal, so moving one share at a time would crawl: each sweep also moves
// weight from one share to another.
void MarginMixer::Solve() {
  const auto between = [](double value, double low, double high) {
    return value > low ? std::min(value, high) : low;
  };
  for (int sweep = 0; sweep < kSweeps; ++sweep) {
#pragma GCC unroll 3
    for (size_t i = 0; i < 3; ++i) {
      shares_[i] = between(shares_[i] - Slope(i) * (1 / Curvature(i, i)), 0, kLargestShare);
      for (size_t j = 0; j < i; ++j) {
        const double curvature =
            std::max(Curvature(i, i) + Curvature(j, j) - 2 * Curvature(i, j), kPriorStrength);
        const double moved =
            between((Slope(j) - Slope(i)) * (1 / curvature), -shares_[i], shares_[j]);
        shares_[i] += moved;
        shares_[j] -= moved;
      }
    }
  }

  // Early rows say little about margins that are still improving, so memory starts short.
  const uint64_t period = std::clamp<uint64_t>(rows_ / 32, 1, 64);
  const double memory = std::min(kLongestMemory, 20 + static_cast<double>(rows_) / 2);
  const double kept = memory / (memory + static_cast<double>(period));
  next_solution_ = rows_ + period;
  for (size_t i = 0; i < 3; ++i) {
    linear_[i] *= kept;
    for (double& value : quadratic_[i]) value *= kept;
  }
}

void MarginMixer::Save(StateWriter state) const {
  std::vector<double> values;
  for (const Vector& part : {shares_, linear_, quadratic_[0], quadratic_[1], quadratic_[2]}) {
    values.insert(values.end(), part.begin(), part.end());
  }
  state.Array("values", values);
  state.Scalar("rows", rows_);
  state.Scalar("next_solution", next_solution_);
}

absl::Status MarginMixer::Load(const StateReader& state) {
  ASSIGN_OR_RETURN(const auto values, state.Array<double>("values", 15));
  auto next = values.begin();
  for (Vector* part : {&shares_, &linear_, &quadratic_[0], &quadratic_[1], &quadratic_[2]}) {
    for (double& value : *part) value = *next++;
  }
  ASSIGN_OR_RETURN(rows_, state.Scalar<uint64_t>("rows"));
  ASSIGN_OR_RETURN(next_solution_, state.Scalar<uint64_t>("next_solution"));
  return absl::OkStatus();
}

}  // namespace learnd
