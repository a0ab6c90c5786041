#pragma once

#include <optional>
#include <span>

#include "core/math/symmetric.h"
#include "core/model/learner.h"

// Dense linear algebra on matrices as small as a Gram matrix. The one user of Eigen's solvers.

namespace learnd {

// A column-major matrix.
struct Columns {
  size_t rows = 0;
  size_t count = 0;
  Doubles values;

  double& operator()(size_t row, size_t column) { return values[column * rows + row]; }
  double operator()(size_t row, size_t column) const { return values[column * rows + row]; }
};

// A = L L' for a positive definite A.
class Cholesky {
 public:
  // Nothing if `a` is not positive definite in working precision.
  static std::optional<Cholesky> Of(Symmetric a);

  // Replaces each run of side() values b by the x of A x = b.
  void Solve(std::span<double> columns) const;
  // An upper triangular T with T' A T = I.
  Columns Whitener() const;
  // An estimate of the smallest eigenvalue of A once scaled to a unit diagonal.
  double SmallestScaledEigenvalue() const;

  size_t side() const { return factor_.side; }

 private:
  Cholesky(Symmetric factor, Doubles scales)
      : factor_(std::move(factor)), scales_(std::move(scales)) {}

  Symmetric factor_;  // Of diag(scales) A diag(scales), whose diagonal is 1.
  Doubles scales_;
};

// Bases of the directions in which a positive semidefinite A is and is not zero.
struct RankSplit {
  Columns whitener;  // T, with T' A T = I.
  Columns null;      // N, with A N = 0.
};

// By Cholesky factorisation with complete pivoting. A column depends on those chosen before it if
// what they leave of its diagonal entry is below `floor`, or lost in that entry's rounding error.
absl::StatusOr<RankSplit> SplitByRank(const Symmetric& a, double floor, const FitContext& context);

// a b, or a' b. Both use threads.
absl::StatusOr<Columns> Product(const Columns& a, const Columns& b, const FitContext& context);
absl::StatusOr<Columns> TransposedProduct(const Columns& a, const Columns& b,
                                          const FitContext& context);

}  // namespace learnd
