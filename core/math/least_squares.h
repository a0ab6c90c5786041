#pragma once

#include <optional>

#include "core/math/matrix.h"

namespace learnd {

// The sampling error of a least-squares fit: its coefficients have covariance deviation^2 T T' / n.
struct Uncertainty {
  size_t rows = 0;       // n.
  size_t rank = 0;       // The columns of T.
  double deviation = 0;  // Of the error of a row of mean weight.
  Doubles whitener;      // T, laid out as coefficients with `rank` outputs.
};

struct LeastSquaresFit {
  Doubles coefficients;
  // Empty, or digits beyond a double's to add to each coefficient. Changing a polynomial to the
  // input's units can cancel many of the leading ones.
  std::vector<double> corrections;
  size_t dependent = 0;  // Features that are linear combinations of the others.
  // Only with no penalty and more rows than independent columns.
  std::optional<Uncertainty> uncertainty;
};

// Minimises  (1/2n) sum of weight (y - x.w)^2 + (l2/2) |w|^2,  where the intercept is not
// penalised and the weights, if any, have mean 1. Of equally good solutions it gives the one of
// least norm over standardised features. `x` has at most kMaxGramFeatures features.
absl::StatusOr<LeastSquaresFit> SolveLeastSquares(const Matrix& x, std::span<const double> y,
                                                  std::span<const double> weights, double l2,
                                                  FitContext& context);

}  // namespace learnd
