#pragma once

#include <array>
#include <cstdint>

#include "core/model/state.h"

namespace learnd {

// Learns how much of each of three margins to add up, from how they did on recent rows.
//
// With m the margins of a row and a the shares, it keeps the quadratic approximation of the loss
// at a.m, summed over the last 2,000 rows or so, and minimises that over 0 <= a <= 2 by coordinate
// descent. The shares need not add up to 1, so the mix also corrects too much or too little
// confidence. The result is still a linear model.
class MarginMixer {
 public:
  using Vector = std::array<double, 3>;

  // `prior` is the shares to start from, and to return to where rows say nothing.
  explicit MarginMixer(const Vector& prior) : prior_(prior), shares_(prior) {}

  template <class Margins>
  double Mix(const Margins& margins) const {
    return shares_[0] * margins[0] + shares_[1] * margins[1] + shares_[2] * margins[2];
  }

  // Adds a term of the loss, with its derivatives by Mix(margins).
  void Add(const Vector& margins, double slope, double curvature) {
    const double pull = curvature * Mix(margins) - slope;
    for (size_t i = 0; i < 3; ++i) {
      linear_[i] += pull * margins[i];
      for (size_t j = 0; j <= i; ++j) quadratic_[i][j] += curvature * margins[i] * margins[j];
    }
  }
  // Call once after the terms of each row.
  void EndRow() {
    if (++rows_ >= next_solution_) Solve();
  }

  const Vector& shares() const { return shares_; }
  void Save(StateWriter state) const;
  absl::Status Load(const StateReader& state);

 private:
  double Curvature(size_t i, size_t j) const;
  double Slope(size_t i) const;
  void Solve();

  Vector prior_;
  Vector shares_;
  Vector linear_{};
  std::array<Vector, 3> quadratic_{};  // The lower triangle.
  uint64_t rows_ = 0;
  uint64_t next_solution_ = 0;
};

}  // namespace learnd
