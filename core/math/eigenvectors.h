#pragma once

#include <vector>

#include "core/math/decompositions.h"

namespace learnd {

// The eigenvalues of a symmetric matrix, and as many eigenvectors as are wanted. Eigen's own solver
// finds all vectors or none, which for the leading few takes ten times as long.
class EigenSystem {
 public:
  // Reduces `a` to tridiagonal form by Householder reflections.
  static absl::StatusOr<EigenSystem> Of(Symmetric a, const FitContext& context);

  // Largest first.
  const std::vector<double>& values() const { return values_; }
  // Orthonormal vectors for the first `count` values, by inverse iteration.
  absl::StatusOr<Columns> Vectors(size_t count, const FitContext& context) const;

 private:
  // Replaces x by (T - shift)^-1 x.
  void SolveShifted(double shift, std::span<double> x) const;

  double size_ = 1;        // The tridiagonal T is of the matrix divided by this.
  Symmetric reflections_;  // Row i holds the v of I - v v', which acts on the indices below i.
  std::vector<double> diagonal_;
  std::vector<double> beside_;
  std::vector<double> values_;
};

}  // namespace learnd
