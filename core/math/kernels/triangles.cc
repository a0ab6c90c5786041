#include "core/math/kernels/triangles.h"

#include <algorithm>

#include "core/math/kernels/vectors.h"
#include "core/math/row_block.h"

namespace learnd::kernels {

void AddOuterTriangle(const double* x, size_t size, double* triangle) {
  for (size_t i = 0; i < size; triangle += ++i) {
    const double factor = x[i];
#pragma omp simd
    for (size_t j = 0; j <= i; ++j) triangle[j] += factor * x[j];
  }
}

void MultiplyUpper(const double* x, const double* upper, size_t size, double* out) {
  constexpr size_t kLanes = kVectorBytes / sizeof(double);
  const size_t stride = PadRow(size);
  for (size_t j = 0; j < stride; j += kLanes) {
    DoubleVector sum = {};
    for (size_t i = 0; i < std::min(size, j + kLanes); ++i)
      sum += x[i] * LoadDoubles(upper + i * stride + j);
    StoreDoubles(sum, out + j);
  }
}

}  // namespace learnd::kernels
