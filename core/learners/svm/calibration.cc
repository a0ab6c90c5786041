#include "core/learners/svm/calibration.h"

#include "core/math/loss.h"

namespace learnd {
namespace {

std::vector<int32_t> Sides(const DualProblem& problem) {
  std::vector<int32_t> sides;
  for (const double target : problem.targets) sides.push_back(target > 0 ? 1 : 0);
  return sides;
}

}  // namespace

Calibration Calibrator::Fit() const {
  constexpr double kPriorWeight = 0.1;
  constexpr double kLeastSlope = 0.01;
  double total = 0;
  for (const Row& row : rows_) total += row.weight;
  if (!(total > 0)) return {};
  const auto count = static_cast<double>(rows_.size());
  const auto positives = static_cast<double>(std::ranges::count(rows_, true, &Row::positive));
  const double targets[] = {1 / (count - positives + 2), (positives + 1) / (positives + 2)};

  // Newton's method, which goes back half way when a step has not gained.
  Calibration best;
  Calibration trial;
  double least = INFINITY;
  for (int iteration = 0; iteration < 50; ++iteration) {
    const double from_prior = trial.slope - Calibration().slope;
    double value = kPriorWeight * (from_prior * from_prior + trial.intercept * trial.intercept) / 2;
    double by_slope = kPriorWeight * from_prior;
    double by_intercept = kPriorWeight * trial.intercept;
    double hessian[] = {kPriorWeight, 0, kPriorWeight};
    for (const auto& [score, positive, row_weight] : rows_) {
      const double weight = row_weight * count / total;
      const LossTerms terms = LogisticLoss(trial(score), targets[positive ? 1 : 0]);
      value += weight * terms.value;
      by_slope += weight * terms.slope * score;
      by_intercept += weight * terms.slope;
      hessian[0] += weight * terms.curvature * score * score;
      hessian[1] += weight * terms.curvature * score;
      hessian[2] += weight * terms.curvature;
    }
    if (!(value < least)) {
      trial = {(trial.slope + best.slope) / 2, (trial.intercept + best.intercept) / 2};
      continue;
    }
    best = trial;
    least = value;
    const double determinant = hessian[0] * hessian[2] - hessian[1] * hessian[1];
    const double slope_step =
        std::max((hessian[1] * by_intercept - hessian[2] * by_slope) / determinant,
                 kLeastSlope - best.slope);
    const double intercept_step = -(by_intercept + hessian[1] * slope_step) / hessian[2];
    if (-(by_slope * slope_step + by_intercept * intercept_step) < 0.01) break;
    trial = {best.slope + slope_step, best.intercept + intercept_step};
  }
  return best;
}

CalibrationFolds::CalibrationFolds(const DualProblem& problem, size_t count, uint64_t seed)
    : problem_(problem), folds_(problem.rows(), Sides(problem), std::max<size_t>(count, 2), seed) {
  constexpr size_t kEnoughOfEach = 400;
  const auto positives = static_cast<size_t>(std::ranges::count(problem.targets, 1.0));
  const size_t fewest = std::min(positives, problem.rows() - positives);
  used_ = count < 2 || fewest < 2 * count || !problem.classifies
              ? 0
              : std::min(count, (kEnoughOfEach * count + fewest - 1) / fewest);
}

DualProblem CalibrationFolds::Without(size_t fold) const {
  DualProblem problem = problem_;
  problem.tolerance = std::max(problem.tolerance, std::min(30 * problem.tolerance, 0.3));
  for (const uint32_t row : HeldOut(fold)) problem.costs[row] = 0;
  return problem;
}

void SaveCalibrations(std::span<const Calibration> calibrations, StateWriter& state) {
  std::vector<double> values;
  for (const auto& [slope, intercept] : calibrations)
    values.insert(values.end(), {slope, intercept});
  state.Array("calibrations", values);
}

absl::StatusOr<std::vector<Calibration>> LoadCalibrations(const StateReader& state, size_t count) {
  ASSIGN_OR_RETURN(const auto values, state.Array<double>("calibrations", 2 * count));
  if (!AllFinite(values)) return state.Damaged("a calibration is not finite");
  std::vector<Calibration> calibrations;
  for (size_t i = 0; i < count; ++i) calibrations.emplace_back(values[2 * i], values[2 * i + 1]);
  return calibrations;
}

}  // namespace learnd
