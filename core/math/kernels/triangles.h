#pragma once

#include <cstddef>

#include "core/math/kernels/export.h"

// Lower triangles of side `size`, packed row after row.

namespace learnd::kernels {

inline constexpr size_t TriangleSize(size_t size) { return size * (size + 1) / 2; }

// triangle += x x'.
LEARND_KERNEL void AddOuterTriangle(const double* x, size_t size, double* triangle);

// out = triangle x.
LEARND_KERNEL void MultiplyTriangle(const double* triangle, const double* x, size_t size,
                                    double* out);

}  // namespace learnd::kernels
