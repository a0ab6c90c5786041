#include "core/math/kernels/columns.h"

#include <algorithm>
#include <cmath>
#include <type_traits>

namespace learnd::kernels {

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
  // A few rows at a time, column after column, so that the five sums stay in registers.
  constexpr size_t kRows = 8;
  const auto add = [&](size_t first, auto count) {
#pragma omp simd
    for (size_t j = 0; j < stride; ++j) {
      double weight = 0;
      double sum = 0;
      double squares = 0;
      double min = moments.min[j];
      double max = moments.max[j];
#pragma GCC unroll 8
      for (size_t r = 0; r < decltype(count)::value; ++r) {
        const double value = values[(first + r) * stride + j];
        const double row_weight = weights ? weights[first + r] : 1;
        const double present = std::isnan(value) ? 0 : value;
        weight += std::isnan(value) ? 0 : row_weight;
        sum += row_weight * present;
        squares += row_weight * present * present;
        min = value < min ? value : min;
        max = value > max ? value : max;
      }
      moments.weight[j] += weight;
      moments.sum[j] += sum;
      moments.squares[j] += squares;
      moments.min[j] = min;
      moments.max[j] = max;
    }
  };
  size_t row = 0;
  for (; row + kRows <= rows; row += kRows) add(row, std::integral_constant<size_t, kRows>());
  for (; row < rows; ++row) add(row, std::integral_constant<size_t, 1>());
}

}  // namespace learnd::kernels
