#include "core/learners/svm/dual.h"
#include "core/math/kernels/svm.h"

namespace learnd {
namespace {

class Smo {
 public:
  Smo(const DualProblem& problem, KernelCache& cache, KernelSolution start)
      : problem_(problem),
        cache_(cache),
        solution_(std::move(start)),
        diagonal_(cache.basis().Diagonal()),
        raising_(diagonal_.size(), -INFINITY),
        lowering_(diagonal_.size(), INFINITY) {
    if (solution_.coefficients.empty()) {
      solution_.coefficients.resize(problem.rows());
      solution_.residuals.assign(problem.targets.begin(), problem.targets.end());
      solution_.residuals.resize(diagonal_.size());
    }
    for (size_t row = 0; row < problem.rows(); ++row) SetOffsets(row);
  }

  absl::StatusOr<KernelSolution> Solve(const Interruption& interruption) && {
    absl::Status overflow =
        Invalid("the kernel overflows; lower gamma or kernel_degree, or leave scale at auto");
    if (!(std::ranges::max(diagonal_) < 1e30F)) return overflow;
    const kernels::SmoArrays arrays = {solution_.residuals.data(), raising_.data(),
                                       lowering_.data(), diagonal_.size()};
    const size_t most_steps = std::max<size_t>(1'000'000, 100 * problem_.rows());
    const size_t row_work = diagonal_.size() * (cache_.basis().points().width() + 16);
    const size_t steps_between_polls = 1 + 50'000'000 / row_work;
    kernels::Extremes best = kernels::StepResiduals(arrays, 0, diagonal_.data(), diagonal_.data());
    size_t steps = 0;
    for (; best.highest - best.lowest > problem_.tolerance && steps < most_steps; ++steps) {
      if (steps % steps_between_polls == 0 && interruption.Happened()) return interruption.status();
      if (!std::isfinite(best.highest - best.lowest)) return overflow;
      const float* raised = cache_.Row(best.index);
      const size_t partner = kernels::ChoosePartner(arrays, best, raised, diagonal_.data());
      if (partner >= problem_.rows()) return overflow;
      const double step = Move(best, partner, raised[partner]);
      best = kernels::StepResiduals(arrays, static_cast<float>(step), raised, cache_.Row(partner));
    }
    solution_.converged = steps < most_steps;
    // A side that no row can take is infinite.
    if (std::isinf(best.highest)) best.highest = std::isinf(best.lowest) ? 0 : best.lowest;
    if (std::isinf(best.lowest)) best.lowest = best.highest;
    solution_.bias = (double{best.highest} + best.lowest) / 2;
    solution_.objective = 0;
    for (size_t row = 0; row < problem_.rows(); ++row) {
      const double b = solution_.coefficients[row];
      solution_.objective += b * (problem_.targets[row] + solution_.residuals[row]) / 2 -
                             problem_.epsilon * std::abs(b);
    }
    if (!std::isfinite(solution_.objective + solution_.bias)) return overflow;
    return std::move(solution_);
  }

 private:
  void SetOffsets(size_t row) {
    const double b = solution_.coefficients[row];
    const auto epsilon = static_cast<float>(problem_.epsilon);
    raising_[row] = b >= problem_.Upper(row) ? -INFINITY : b < 0 ? epsilon : -epsilon;
    lowering_[row] = b <= problem_.Lower(row) ? INFINITY : b > 0 ? -epsilon : epsilon;
  }

  // Raises one coefficient and lowers another as far as pays, stopping at a bound or at 0.
  double Move(kernels::Extremes best, size_t partner, float kernel) {
    double& raised = solution_.coefficients[best.index];
    double& lowered = solution_.coefficients[partner];
    const double ceiling = raised < 0 ? 0 : problem_.Upper(best.index);
    const double floor = lowered > 0 ? 0 : problem_.Lower(partner);
    const double gap = best.highest - (solution_.residuals[partner] + lowering_[partner]);
    const double curvature =
        std::max(diagonal_[best.index] + diagonal_[partner] - 2 * kernel, kernels::kLeastCurvature);
    const double step = std::min({gap / curvature, ceiling - raised, lowered - floor});
    raised = step == ceiling - raised ? ceiling : raised + step;
    lowered = step == lowered - floor ? floor : lowered - step;
    SetOffsets(best.index);
    SetOffsets(partner);
    return step;
  }

  const DualProblem& problem_;
  KernelCache& cache_;
  KernelSolution solution_;
  const AlignedVector<float> diagonal_;
  AlignedVector<float> raising_;
  AlignedVector<float> lowering_;
};

}  // namespace

absl::StatusOr<KernelSolution> SolveKernelDual(const DualProblem& problem, KernelCache& cache,
                                               KernelSolution start,
                                               const Interruption& interruption) {
  return Smo(problem, cache, std::move(start)).Solve(interruption);
}

}  // namespace learnd
