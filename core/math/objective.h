#pragma once

#include "core/math/kernels/losses.h"
#include "core/math/matrix.h"
#include "core/math/symmetric.h"

namespace learnd {

// Of a linear model with coefficients w, laid out as MatrixShape::Coefficient says:
//   (1/n) sum of weight loss(x.w) + (l2/2) |w|^2 + l1 |w|_1,  the intercepts not penalised.
// It is all that an optimiser knows of a loss, so that every optimiser serves every loss.
class Objective {
 public:
  struct Terms {
    Loss loss = Loss::kSquared;
    size_t outputs = 1;
    kernels::RowTargets targets;  // Any weights have mean 1.
    double l1 = 0;
    double l2 = 0;
  };

  // The coefficients, with the objective's value there and the gradient of all but its L1 term.
  struct Point {
    Doubles w;
    double value = 0;
    Doubles gradient;
  };

  // `x`, the targets and `context` must outlive the objective.
  Objective(const Matrix& x, const Terms& terms, FitContext& context);

  const Matrix& x() const { return x_; }
  const Terms& terms() const { return terms_; }
  FitContext& context() const { return context_; }
  size_t size() const { return x_.shape().columns() * terms_.outputs; }

  // Sets the value and gradient for point.w. The value may be infinite or NaN.
  absl::Status Evaluate(Point& point);

  // One matrix, over the columns of x, that stands for the Hessian of every output at the point
  // last evaluated. It is exact for one output.
  absl::StatusOr<Symmetric> Curvature();
  absl::StatusOr<Doubles> CurvatureDiagonal();
  // Whether Curvature is the same everywhere.
  bool quadratic() const { return terms_.loss == Loss::kSquared; }
  // The largest second derivative that the loss of a row of weight 1 can have.
  double CurvatureBound() const;

  // About how long Evaluate and Curvature take, in multiplications.
  size_t EvaluationWork() const;
  size_t CurvatureWork() const;

  // The L1 term.
  double AbsolutePenalty(std::span<const double> w) const;
  // The subgradient of least norm: zero exactly at the minimum.
  void SteepestSlope(const Point& point, Doubles& slope) const;
  // Minimises  |w - given|^2 / 2 + (l2/2) |w|^2 + l1 |w|_1  in place, for these l1 and l2.
  void Shrink(double l1, double l2, std::span<double> w) const;
  // Calls work(begin, end) for each run of penalised coefficients.
  void ForEachPenalised(absl::FunctionRef<void(size_t, size_t)> work) const;

 private:
  // The weights for Curvature, and a factor for the result.
  std::pair<std::span<const double>, double> CurvatureWeights() const;

  const Matrix& x_;
  const Terms terms_;
  FitContext& context_;
  Doubles curvatures_;  // Of each row's weighted loss.
};

}  // namespace learnd
