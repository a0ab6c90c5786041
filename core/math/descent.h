#pragma once

#include "core/math/optimisers.h"

namespace learnd {

// What all optimisers share: the current point, the stopping rule, progress and the line search.
class Descent {
 public:
  Descent(Objective& objective, const OptimiserOptions& options)
      : objective_(objective), options_(options) {}

  // Evaluates the starting point, where every score should be its intercept.
  absl::Status Start(Doubles w);

  // Whether to take another step, which this counts. Reports progress.
  bool Continue();
  // For an optimiser that finds that it can gain no more.
  void Settle() { converged_ = true; }
  Optimum Finish() && { return {std::move(point_.w), point_.value, iterations_, converged_}; }

  // Tries place(step, w), which must set all of w, for step = 1 and ever shorter ones, and moves to
  // the first that lowers the objective enough. False if rounding hides any gain.
  absl::StatusOr<bool> Search(absl::FunctionRef<void(double, Doubles&)> place);
  // Moves to an evaluated point.
  void MoveTo(Objective::Point& point);

  const Objective::Point& point() const { return point_; }
  // The point before the last successful Search.
  const Objective::Point& previous() const { return trial_; }
  // Objective::SteepestSlope at point().
  const Doubles& slope() const { return slope_; }
  // Objective::CurvatureDiagonal at the start.
  const Doubles& diagonal() const { return diagonal_; }
  // The largest slope of a coefficient that meets the tolerance.
  double Allowance(size_t index) const { return options_.tolerance / inverse_units_[index]; }
  // The largest slope, in the tolerance's units.
  double steepness() const { return steepness_; }
  size_t iterations() const { return iterations_; }

 private:
  Objective& objective_;
  const OptimiserOptions& options_;
  Objective::Point point_;
  Objective::Point trial_;
  Doubles slope_;
  Doubles diagonal_;
  Doubles inverse_units_;
  double steepness_ = 0;
  double first_steepness_ = 0;
  double progress_ = 0;
  size_t iterations_ = 0;
  bool converged_ = false;
};

// A value for each column, repeated for each output and laid out as coefficients.
Doubles ForEachOutput(const Objective& objective, std::span<const double> per_column);

}  // namespace learnd
