#include "core/math/descent.h"

namespace learnd {

absl::Status Descent::Start(Doubles w) {
  trial_.w = std::move(w);
  RETURN_IF_ERROR(objective_.Evaluate(trial_));
  ASSIGN_OR_RETURN(diagonal_, objective_.CurvatureDiagonal());
  if (!std::isfinite(trial_.value) || !AllFinite(diagonal_)) {
    return Invalid("the features or the target are too large to multiply; rescale them");
  }
  const MatrixShape shape = objective_.x().shape();
  const double row_curvature =
      objective_.x().has_intercept() ? diagonal_[shape.constant()] : objective_.CurvatureBound();
  const double target_size =
      objective_.quadratic() && trial_.value > 0 ? std::sqrt(2 * trial_.value) : 1;
  Doubles inverse_units(diagonal_.size());
  for (size_t j = 0; j < diagonal_.size(); ++j) {
    const double mean_square = (diagonal_[j] - objective_.terms().l2) / row_curvature;
    inverse_units[j] = 1 / (target_size * std::sqrt(std::max(1.0, mean_square)));
  }
  inverse_units_ = ForEachOutput(objective_, inverse_units);
  MoveTo(trial_);
  first_steepness_ = steepness_;
  return absl::OkStatus();
}

void Descent::MoveTo(Objective::Point& point) {
  std::swap(point_, point);
  objective_.SteepestSlope(point_, slope_);
  steepness_ = kernels::LargestProduct(slope_.data(), inverse_units_.data(), slope_.size());
  converged_ = steepness_ <= options_.tolerance;
}

bool Descent::Continue() {
  if (converged_ || iterations_ == options_.max_iterations) return false;
  // Slopes fall about geometrically.
  const double by_slope =
      std::log(steepness_ / first_steepness_) / std::log(options_.tolerance / first_steepness_);
  const double by_count = static_cast<double>(iterations_) / options_.max_iterations;
  progress_ = std::max({progress_, by_slope, by_count});
  objective_.context().ReportProgress("optimising", progress_);
  ++iterations_;
  return true;
}

absl::StatusOr<bool> Descent::Search(absl::FunctionRef<void(double, Doubles&)> place) {
  constexpr double kSufficientDecrease = 1e-4;
  constexpr double kRoundingError = 1e-15;
  trial_.w.resize(point_.w.size());
  double step = 1;
  for (int attempt = 0; attempt < 60; ++attempt) {
    place(step, trial_.w);
    // The change that the gradient and the L1 term foretell.
    const double foretold = kernels::DotWithDifference(point_.gradient.data(), trial_.w.data(),
                                                       point_.w.data(), point_.w.size()) +
                            objective_.AbsolutePenalty(trial_.w) -
                            objective_.AbsolutePenalty(point_.w);
    if (std::abs(foretold) <= kRoundingError * point_.value) break;
    if (foretold > 0) {
      step /= 2;
      continue;
    }
    RETURN_IF_ERROR(objective_.Evaluate(trial_));
    const double change = trial_.value - point_.value;
    if (change <= kSufficientDecrease * foretold) {
      MoveTo(trial_);
      return true;
    }
    // The lowest point of the parabola through what is known.
    const double fraction = -foretold / (2 * (change - foretold));
    step *= fraction > 0.1 ? std::min(fraction, 0.5) : 0.1;
  }
  return false;
}

Doubles ForEachOutput(const Objective& objective, std::span<const double> per_column) {
  const MatrixShape shape = objective.x().shape();
  const size_t outputs = objective.terms().outputs;
  Doubles values(objective.size());
  for (size_t j = 0; j < per_column.size(); ++j) {
    for (size_t k = 0; k < outputs; ++k) values[shape.Coefficient(j, k, outputs)] = per_column[j];
  }
  return values;
}

}  // namespace learnd
