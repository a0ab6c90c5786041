#include "core/math/descent.h"
#include "core/math/loss.h"

namespace learnd {
namespace {

// For one output: minimises  g.d + d'Hd / 2 + l1 |w + d|_1  over the step d. The intercept is
// eliminated first, or features that are not centred would each have to wait for it.
class QuadraticModel {
 public:
  QuadraticModel(Symmetric curvature, size_t constant, double l1)
      : h_(std::move(curvature)), constant_(constant), l1_(l1), coupling_(h_.side) {
    const double pivot = h_(constant, constant);
    inverse_pivot_ = pivot > 0 ? 1 / pivot : 0;
    for (size_t j = 0; j < h_.side; ++j) {
      coupling_[j] = h_(std::max(j, constant), std::min(j, constant));
    }
    for (size_t i = 0; i < h_.side; ++i) {
      const double before = h_(i, i);
      for (size_t j = 0; j <= i; ++j) {
        h_(j, i) = h_(i, j) -= coupling_[i] * inverse_pivot_ * coupling_[j];
      }
      if (i != constant && h_(i, i) > 1e-12 * before) free_.push_back(i);
    }
  }

  // Moves `w` until no slope exceeds its allowance, or a limit on sweeps is reached.
  absl::Status Minimise(Doubles g, std::span<const double> allowances, const FitContext& context,
                        Doubles& w) const {
    constexpr int kMostSweeps = 1000;
    const Doubles start = w;
    const double intercept_slope = g[constant_];
    AddScaled(-intercept_slope * inverse_pivot_, coupling_, g);
    bool settled = false;
    for (int sweep = 0; sweep < kMostSweeps && !settled; ++sweep) {
      RETURN_IF_ERROR(context.CheckCancelled());
      settled = true;
      for (const size_t j : free_) {
        const double curvature = h_(j, j);
        const double next = SoftThreshold(w[j] * curvature - g[j], l1_) / curvature;
        const double change = next - w[j];
        if (change == 0) continue;
        settled = settled && std::abs(change) * curvature <= allowances[j];
        AddScaled(change, {&h_.values[j * h_.side], h_.side}, g);
        w[j] = next;
      }
    }
    const double pull =
        kernels::DotWithDifference(coupling_.data(), w.data(), start.data(), w.size());
    w[constant_] -= (intercept_slope + pull) * inverse_pivot_;
    return absl::OkStatus();
  }

 private:
  Symmetric h_;  // Both triangles.
  size_t constant_;
  double l1_;
  Doubles coupling_;  // The intercept's row of the curvature.
  double inverse_pivot_;
  std::vector<size_t> free_;
};

}  // namespace

absl::StatusOr<Optimum> MinimiseByCoordinateDescent(Objective& objective, Doubles w,
                                                    const OptimiserOptions& options) {
  const MatrixShape shape = objective.x().shape();
  const size_t outputs = objective.terms().outputs;
  Descent descent(objective, options);
  RETURN_IF_ERROR(descent.Start(std::move(w)));
  std::optional<QuadraticModel> model;
  Doubles goal(objective.size());
  Doubles coefficients(shape.columns());
  Doubles gradient(shape.columns());
  Doubles allowances(shape.columns());
  while (descent.Continue()) {
    if (!model || !objective.quadratic()) {
      ASSIGN_OR_RETURN(Symmetric curvature, objective.Curvature());
      model.emplace(std::move(curvature), shape.constant(), objective.terms().l1);
    }
    // A model that is only approximate is not worth solving exactly.
    const double laxity =
        objective.quadratic() ? 0.1 : std::max(0.1, 0.01 * descent.steepness() / options.tolerance);
    for (size_t k = 0; k < outputs; ++k) {
      for (size_t j = 0; j < shape.columns(); ++j) {
        const size_t index = shape.Coefficient(j, k, outputs);
        coefficients[j] = descent.point().w[index];
        gradient[j] = descent.point().gradient[index];
        allowances[j] = laxity * descent.Allowance(index);
      }
      RETURN_IF_ERROR(model->Minimise(gradient, allowances, objective.context(), coefficients));
      for (size_t j = 0; j < shape.columns(); ++j) {
        goal[shape.Coefficient(j, k, outputs)] = coefficients[j];
      }
    }
    const auto place = [&](double step, Doubles& trial) {
      const Doubles& from = descent.point().w;
      for (size_t i = 0; i < goal.size(); ++i) trial[i] = (1 - step) * from[i] + step * goal[i];
    };
    ASSIGN_OR_RETURN(const bool moved, descent.Search(place));
    if (!moved) descent.Settle();
  }
  return std::move(descent).Finish();
}

}  // namespace learnd
