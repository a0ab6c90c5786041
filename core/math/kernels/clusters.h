#pragma once

#include <cstddef>
#include <cstdint>

#include "core/math/kernels/export.h"

// In `columns`, `count` points of `width` coordinates lie coordinate by coordinate. `count` is a
// multiple of kColumnPadding.

namespace learnd::kernels {

inline constexpr size_t kColumnPadding = 16;

inline constexpr size_t PadColumns(size_t count) {
  return (count + kColumnPadding - 1) / kColumnPadding * kColumnPadding;
}

// out[r * count + p] = offsets[p] - row r . point p.
LEARND_KERNEL void SubtractDots(const float* values, size_t rows, size_t width,
                                const float* columns, size_t count, const float* offsets,
                                float* out);

// out[p] = |point - point p|^2.
LEARND_KERNEL void SquaredDistances(const float* point, size_t width, const float* columns,
                                    size_t count, float* out);

// For each of `rows` runs of `count` values, the index of the first of its least.
LEARND_KERNEL void FindLeast(const float* values, size_t rows, size_t count, int32_t* indices);

LEARND_KERNEL void TakeRoots(float* values, size_t count);

}  // namespace learnd::kernels
