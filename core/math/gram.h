#pragma once

#include "core/math/matrix.h"
#include "core/math/symmetric.h"

namespace learnd {

// The most features for which a Gram matrix is ever formed.
inline constexpr size_t kMaxGramFeatures = 4096;

// Rows enough to repay a sweep over a whole Gram matrix.
inline constexpr size_t kGramBlockRows = 96;

// X' diag(weights) X / rows, of side shape().columns(). Empty weights are all 1. Progress goes to
// `stage` unless that is empty.
absl::StatusOr<Symmetric> Gram(const Matrix& x, std::span<const double> weights,
                               absl::string_view stage, FitContext& context);

// The diagonal of Gram, at the cost of one plain pass. Takes repeated sparse entries as separate.
absl::StatusOr<Doubles> GramDiagonal(const Matrix& x, std::span<const double> weights,
                                     FitContext& context);

// About how long Gram takes, in multiplications.
size_t GramWork(const Matrix& x, bool weighted);

}  // namespace learnd
