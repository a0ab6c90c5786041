#pragma once

#include <cstddef>
#include <cstring>

// A vector register of doubles at the CPU level being built. Only for the kernels' own sources.

namespace learnd::kernels {

#if defined(__AVX512F__)
inline constexpr size_t kVectorBytes = 64;
#elif defined(__AVX2__)
inline constexpr size_t kVectorBytes = 32;
#else
inline constexpr size_t kVectorBytes = 16;
#endif

using DoubleVector = double __attribute__((vector_size(kVectorBytes)));

inline DoubleVector LoadDoubles(const double* values) {
  DoubleVector vector;
  std::memcpy(&vector, values, sizeof(vector));
  return vector;
}

inline void StoreDoubles(DoubleVector vector, double* values) {
  std::memcpy(values, &vector, sizeof(vector));
}

// A mask of the lanes that are not NaN.
inline auto IsNumber(DoubleVector vector) {
  return vector == vector;  // NOLINT(misc-redundant-expression)
}

}  // namespace learnd::kernels
