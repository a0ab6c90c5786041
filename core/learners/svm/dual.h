#pragma once

#include <optional>

#include "core/learners/svm/kernel.h"
#include "core/math/interruption.h"

// The dual of classification and of regression, in one form. With the kernel matrix K,
//   maximise  y.b - epsilon |b|_1 - b'K b / 2  subject to  lower <= b <= upper.
// A classifier has y = 1 with 0 <= b <= c, or y = -1 with -c <= b <= 0, and epsilon = 0. A
// regressor has -c <= b <= c. A row whose c is 0 takes no part.

namespace learnd {

struct DualProblem {
  bool classifies = true;
  std::vector<double> targets;  // y.
  std::vector<double> costs;    // c.
  double epsilon = 0;
  double tolerance = 0;  // Of the optimality conditions, in the units of y.

  size_t rows() const { return targets.size(); }
  double Lower(size_t row) const { return classifies && targets[row] > 0 ? 0 : -costs[row]; }
  double Upper(size_t row) const { return classifies && targets[row] < 0 ? 0 : costs[row]; }
};

// The prediction is the sum of b K, plus the bias.
struct KernelSolution {
  std::vector<double> coefficients;  // b.
  AlignedVector<float> residuals;    // y - K b, padded as a kernel row.
  double bias = 0;
  double objective = 0;
  bool converged = true;
};

// With the further condition that b adds up to 0, by sequential minimal optimisation with the
// second-order choice of Fan, Chen and Lin (2005). `start` is feasible, or empty for 0.
absl::StatusOr<KernelSolution> SolveKernelDual(const DualProblem& problem, KernelCache& cache,
                                               KernelSolution start,
                                               const Interruption& interruption);

struct LinearSolution {
  Doubles w;  // The sum of b x, over the columns of the matrix.
  bool converged = true;
};

// The squared length of each row.
std::vector<double> SquaredLengths(const RowBlock& x);

// For K = X X', where the constant column stands in for the bias, by dual coordinate descent with
// shrinking (Hsieh and others 2008). With `squared` the loss is the square of the hinge: c no
// longer bounds b, and the objective loses the sum of b^2 / 4c.
absl::StatusOr<LinearSolution> SolveLinearDual(const DualProblem& problem, const RowBlock& x,
                                               std::span<const double> squared_lengths,
                                               bool squared, uint64_t seed,
                                               const Interruption& interruption);

}  // namespace learnd
