#include "core/math/kernels/triangles.h"

namespace learnd::kernels {

void AddOuterTriangle(const double* x, size_t size, double* triangle) {
  for (size_t i = 0; i < size; triangle += ++i) {
    const double factor = x[i];
#pragma omp simd
    for (size_t j = 0; j <= i; ++j) triangle[j] += factor * x[j];
  }
}

void MultiplyTriangle(const double* triangle, const double* x, size_t size, double* out) {
  for (size_t i = 0; i < size; triangle += ++i) {
    double sum = 0;
#pragma omp simd reduction(+ : sum)
    for (size_t j = 0; j <= i; ++j) sum += triangle[j] * x[j];
    out[i] = sum;
  }
}

}  // namespace learnd::kernels
