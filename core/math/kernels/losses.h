#pragma once

#include <cstddef>
#include <cstdint>

#include "core/math/kernels/export.h"

namespace learnd {

enum class Loss : uint8_t {
  kSquared,        // One score; the target is a value.
  kLogistic,       // One score, for class 1; or a score for each class against the rest.
  kSoftmax,        // A score for each class.
  kSquaredHinge,   // Scores as for kLogistic.
  kSquaredExcess,  // As kSquared, but of the error beyond 1.
};

namespace kernels {

// Each pointer has a value per row, and those that do not apply are null.
struct RowTargets {
  const double* values = nullptr;
  const int32_t* classes = nullptr;
  const double* weights = nullptr;  // Null means all 1.

  RowTargets From(size_t row) const {
    return {values ? values + row : nullptr, classes ? classes + row : nullptr,
            weights ? weights + row : nullptr};
  }
};

// Returns the weighted sum of the rows' losses, and replaces each score by that sum's derivative.
// `curvatures` gets each row's second derivative, averaged over its outputs.
LEARND_KERNEL double ScoresToSlopes(Loss loss, RowTargets targets, size_t rows, size_t outputs,
                                    double* scores, double* curvatures);

}  // namespace kernels
}  // namespace learnd
