#include "core/math/kernels/columns.h"

#include <algorithm>
#include <cmath>
#include <type_traits>

#include "core/math/kernels/vectors.h"

namespace learnd::kernels {

template <class T>
void ScaleColumns(const T* const* columns, size_t rows, Scaling scaling, double* out,
                  size_t stride) {
  constexpr size_t kLanes = sizeof(DoubleVector) / sizeof(double);
  constexpr size_t kLine = 64 / sizeof(T);
  for (size_t j = 0; j < kColumnGroup; j += kLanes) {
    const DoubleVector shift = LoadDoubles(scaling.shift + j);
    const DoubleVector scale = LoadDoubles(scaling.scale + j);
    const DoubleVector fill = LoadDoubles(scaling.fill + j);
    const T* in[kLanes];
    std::copy_n(columns + j, kLanes, in);
    for (size_t r = 0; r < rows; ++r) {
      // The hardware does not follow so many short runs, so ask for those of the next block.
      if (r % kLine < kLanes) __builtin_prefetch(in[r % kLine % kLanes] + rows + r, 0, 2);
      DoubleVector values;
#pragma GCC unroll 8
      for (size_t lane = 0; lane < kLanes; ++lane) values[lane] = in[lane][r];
      const DoubleVector scaled = (values - shift) * scale;
      StoreDoubles(IsNumber(scaled) ? scaled : fill, out + r * stride + j);
    }
  }
}

template void ScaleColumns(const float* const*, size_t, Scaling, double*, size_t);
template void ScaleColumns(const double* const*, size_t, Scaling, double*, size_t);

template <class T>
void ScaleRows(const T* in, size_t in_stride, size_t rows, size_t width, Scaling scaling,
               double* out, size_t out_stride) {
  for (size_t r = 0; r < rows; ++r, in += in_stride, out += out_stride) {
#pragma omp simd simdlen(16)
    for (size_t j = 0; j < width; ++j) {
      const double scaled = (in[j] - scaling.shift[j]) * scaling.scale[j];
      if constexpr (std::is_integral_v<T>) {
        out[j] = scaled;
      } else {
        const double fill = scaling.fill[j];
        out[j] = std::isnan(scaled) ? fill : scaled;
      }
    }
  }
}

template void ScaleRows(const uint8_t*, size_t, size_t, size_t, Scaling, double*, size_t);
template void ScaleRows(const float*, size_t, size_t, size_t, Scaling, double*, size_t);
template void ScaleRows(const double*, size_t, size_t, size_t, Scaling, double*, size_t);

void AddMoments(const double* values, size_t rows, size_t stride, const double* weights,
                Moments moments) {
  for (size_t j = 0; j < stride; j += sizeof(DoubleVector) / sizeof(double)) {
    constexpr DoubleVector kZero = {};
    DoubleVector weight = {};
    DoubleVector sum = {};
    DoubleVector squares = {};
    DoubleVector min = LoadDoubles(moments.min + j);
    DoubleVector max = LoadDoubles(moments.max + j);
    for (size_t r = 0; r < rows; ++r) {
      const DoubleVector value = LoadDoubles(values + r * stride + j);
      const DoubleVector row_weight = kZero + (weights ? weights[r] : 1);
      const DoubleVector present = IsNumber(value) ? value : kZero;
      weight += IsNumber(value) ? row_weight : kZero;
      sum += row_weight * present;
      squares += row_weight * present * present;
      min = value < min ? value : min;
      max = value > max ? value : max;
    }
    StoreDoubles(LoadDoubles(moments.weight + j) + weight, moments.weight + j);
    StoreDoubles(LoadDoubles(moments.sum + j) + sum, moments.sum + j);
    StoreDoubles(LoadDoubles(moments.squares + j) + squares, moments.squares + j);
    StoreDoubles(min, moments.min + j);
    StoreDoubles(max, moments.max + j);
  }
}

}  // namespace learnd::kernels
