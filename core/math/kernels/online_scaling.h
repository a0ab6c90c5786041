#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "core/math/kernels/export.h"

namespace learnd::kernels {

// What a running scaler knows of its columns: these planes, one after another, each with a value
// for every column. A block is the rows since the column's centre and spread were last revised.
enum ScalerPlane : uint8_t {
  kCentre,
  kInverseSpread,  // 0 while the column has been constant.
  kRadius,         // A value further from the centre is tallied as if at this distance.
  kBlockCount,
  kBlockSum,  // Of distances from the centre, as are the squares.
  kBlockSquares,
  kBlockLow,
  kBlockHigh,
  kDueCount,    // The block ends at this count,
  kDueSquares,  // or when its squares exceed this.
  kFirstFreePlane,
};

// Copies `values`, rows of `width`, to rows that start `stride` apart. Returns whether any is
// larger in size than `limit`, which NaN is not.
LEARND_KERNEL bool WidenRows(std::span<const uint8_t> values, size_t width, double limit,
                             double* out, size_t stride);
LEARND_KERNEL bool WidenRows(std::span<const float> values, size_t width, double limit, double* out,
                             size_t stride);
LEARND_KERNEL bool WidenRows(std::span<const double> values, size_t width, double limit,
                             double* out, size_t stride);

// Writes (value - centre) / spread, kept within `limit` of 0, and 0 for NaN.
LEARND_KERNEL void ScaleRow(std::span<const double> values, const double* planes, double limit,
                            float* scaled);

// Adds the values that are not NaN to their blocks. Returns whether any block has ended.
LEARND_KERNEL bool TallyRow(std::span<const double> values, double* planes);

}  // namespace learnd::kernels
