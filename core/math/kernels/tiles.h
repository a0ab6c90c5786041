#pragma once

#include <algorithm>
#include <type_traits>

#include "core/math/kernels/lanes.h"

// The inner loop of every matrix product: a tile of sums that stays in registers. Only for the
// kernels' own sources.

namespace learnd::kernels {

// These keep a tile and its operands within the 32 or 16 vector registers.
inline constexpr size_t kTileVectors = kVectorBytes == 64 ? 4 : 2;
inline constexpr size_t kTileRows = 6;

template <class T>
inline constexpr size_t kLanesOf = kVectorBytes / sizeof(T);

inline DoubleVector LoadVector(const double* values) { return LoadDoubles(values); }
inline FloatVector LoadVector(const float* values) { return Load<FloatVector>(values); }
inline IntVector LoadVector(const int32_t* values) { return Load<IntVector>(values); }

inline double SumOfLanes(DoubleVector vector) {
#if defined(__AVX512F__)
  vector += __builtin_shufflevector(vector, vector, 4, 5, 6, 7, 0, 1, 2, 3);
  vector += __builtin_shufflevector(vector, vector, 2, 3, 0, 1, 6, 7, 4, 5);
#elif defined(__AVX2__)
  vector += __builtin_shufflevector(vector, vector, 2, 3, 0, 1);
#endif
  return vector[0] + vector[1];
}

inline float SumOfLanes(FloatVector vector) {
  return Fold(vector, [](FloatVector a, FloatVector b) { return a + b; })[0];
}

struct Product {
  DoubleVector operator()(double a, DoubleVector b) const { return a * b; }
  FloatVector operator()(float a, FloatVector b) const { return a * b; }
  // Each integer is a pair of signed 16-bit values, and each lane gets the dot product of two.
  IntVector operator()(int32_t a, IntVector b) const {
#if defined(__AVX512F__)
    return reinterpret_cast<IntVector>(
        _mm512_madd_epi16(_mm512_set1_epi32(a), reinterpret_cast<__m512i>(b)));
#elif defined(__AVX2__)
    return reinterpret_cast<IntVector>(
        _mm256_madd_epi16(_mm256_set1_epi32(a), reinterpret_cast<__m256i>(b)));
#elif defined(__SSE2__)
    return reinterpret_cast<IntVector>(
        _mm_madd_epi16(_mm_set1_epi32(a), reinterpret_cast<__m128i>(b)));
#else
    return (a << 16 >> 16) * (b << 16 >> 16) + (a >> 16) * (b >> 16);
#endif
  }
};

// Covers [begin, end) with calls of tile(start, size), where size is a constant of at most Size.
// After Size comes Next, and then each smaller size. Every one is compiled.
template <size_t Size, size_t Next = Size - 1, class Tile>
void ForEachTile(size_t begin, size_t end, const Tile& tile) {
  for (; begin + Size <= end; begin += Size) tile(begin, std::integral_constant<size_t, Size>());
  if constexpr (Size > 1) ForEachTile<Next>(begin, end, tile);
}

template <class T>
struct Strided {
  T* data;
  size_t stride;
  size_t step = 1;  // From one column to the next.

  T* At(size_t row, size_t column) const { return data + row * stride + column * step; }
  Strided From(size_t row, size_t column) const { return {At(row, column), stride, step}; }
};

// Calls finish(i, j, sums) for each i below Rows and the first column j of each of Vectors vectors,
// with the sums over r of term(a[r][i], b[r][j...]). Each sum is taken in the order of r, so it
// does not depend on the shape of the tile. The columns of b are adjacent.
template <size_t Rows, size_t Vectors, class T, class Term, class Finish>
inline void SumTile(Strided<const T> a, Strided<const T> b, size_t depth, Term term,
                    const Finish& finish) {
  using Vector = decltype(LoadVector(b.data));
  Vector sums[Rows][Vectors] = {};
  for (size_t r = 0; r < depth; ++r) {
#pragma GCC unroll 8
    for (size_t i = 0; i < Rows; ++i) {
#pragma GCC unroll 8
      for (size_t v = 0; v < Vectors; ++v) {
        sums[i][v] += term(*a.At(r, i), LoadVector(b.At(r, 0) + v * kLanesOf<T>));
      }
    }
  }
#pragma GCC unroll 8
  for (size_t i = 0; i < Rows; ++i) {
#pragma GCC unroll 8
    for (size_t v = 0; v < Vectors; ++v) finish(i, v * kLanesOf<T>, sums[i][v]);
  }
}

// SumTile for each of `rows` rows of `width` values, against `count` columns laid out in panels of
// Panel columns: [panel][width][Panel].
template <size_t Panel, class T, class Term, class Finish>
inline void SumOverPanels(const T* values, size_t rows, size_t width, const T* panels, size_t count,
                          Term term, const Finish& finish) {
  for (size_t column = 0; column < count; column += kTileVectors * kLanesOf<T>) {
    const T* part = panels + column / Panel * Panel * width + column % Panel;
    ForEachTile<kTileRows, 2>(0, rows, [&](size_t row, auto height) {
      SumTile<height(), kTileVectors, T>(
          {values + row * width, 1, width}, {part, Panel}, width, term,
          [&](size_t i, size_t j, auto sums) { finish(row + i, column + j, sums); });
    });
  }
}

}  // namespace learnd::kernels
