#pragma once

#include <cstddef>
#include <cstdint>

#include "core/math/kernels/export.h"

// Work on each column of a block of dense rows. Each pointer of a struct has a value per column.

namespace learnd::kernels {

// x becomes (x - shift) * scale, and NaN becomes fill.
struct Scaling {
  const double* shift;
  const double* scale;
  const double* fill;
};

// Scales rows of `width` values from `in` to `out`, which may be the same memory. T is uint8_t,
// float or double.
template <class T>
LEARND_KERNEL void ScaleRows(const T* in, size_t in_stride, size_t rows, size_t width,
                             Scaling scaling, double* out, size_t out_stride);

inline constexpr size_t kColumnGroup = 8;

// As ScaleRows, from kColumnGroup separate columns. T is float or double.
template <class T>
LEARND_KERNEL void ScaleColumns(const T* const* columns, size_t rows, Scaling scaling, double* out,
                                size_t stride);

// Of the values that are not NaN. The first three are weighted sums of 1, x and x^2.
struct Moments {
  double* weight;
  double* sum;
  double* squares;
  double* min;
  double* max;
};

// Null weights are all 1. `stride` is a multiple of kRowPadding.
LEARND_KERNEL void AddMoments(const double* values, size_t rows, size_t stride,
                              const double* weights, Moments moments);

}  // namespace learnd::kernels
