#pragma once

#include <cstddef>

#include "core/math/kernels/export.h"

namespace learnd::kernels {

inline constexpr size_t TriangleSize(size_t size) { return size * (size + 1) / 2; }

// triangle += x x', for a lower triangle of side `size` that is packed row after row.
LEARND_KERNEL void AddOuterTriangle(const double* x, size_t size, double* triangle);

// out = x' upper, for an upper triangle whose rows have zeros before the diagonal. They and `out`
// are PadRow(size) long.
LEARND_KERNEL void MultiplyUpper(const double* x, const double* upper, size_t size, double* out);

}  // namespace learnd::kernels
