#include "core/math/kernels/clusters.h"

#include <cmath>

#include "core/math/kernels/tiles.h"

namespace learnd::kernels {

void SubtractDots(const float* values, size_t rows, size_t width, const float* columns,
                  size_t count, const float* offsets, float* out) {
  ForEachTile<kTileVectors, 1>(0, count / kLanes, [&](size_t vector, auto vectors) {
    const size_t first = vector * kLanes;
    constexpr size_t kVectors = decltype(vectors)::value;
    ForEachTile<kVectors == 1 ? 8 : kTileRows, 1>(0, rows, [&](size_t row, auto height) {
      SumTile<height(), kVectors, float>(
          {values + row * width, 1, width}, {columns + first, count}, width, Product(),
          [&](size_t i, size_t j, FloatVector sums) {
            Store(LoadVector(offsets + first + j) - sums, out + (row + i) * count + first + j);
          });
    });
  });
}

void SquaredDistances(const float* point, size_t width, const float* columns, size_t count,
                      float* out) {
  const auto square = [](float a, FloatVector b) { return (a - b) * (a - b); };
  ForEachTile<8, 1>(0, count / kLanes, [&](size_t vector, auto vectors) {
    SumTile<1, vectors(), float>({point, 1}, {columns + vector * kLanes, count}, width, square,
                                 [&](size_t /*row*/, size_t j, FloatVector sums) {
                                   Store(sums, out + vector * kLanes + j);
                                 });
  });
}

void FindLeast(const float* values, size_t rows, size_t count, int32_t* indices) {
  const auto lesser = [](auto a, auto b) { return b < a ? b : a; };
  const IntVector lanes = RunningSums(IntVector{} + 1) - 1;
  for (size_t row = 0; row < rows; ++row, values += count) {
    FloatVector least = LoadVector(values);
    IntVector places = lanes;
    for (size_t j = kLanes; j < count; j += kLanes) {
      const FloatVector next = LoadVector(values + j);
      places = next < least ? lanes + static_cast<int32_t>(j) : places;
      least = lesser(least, next);
    }
    indices[row] = Fold(least > Fold(least, lesser) ? INT32_MAX : places, lesser)[0];
  }
}

void TakeRoots(float* values, size_t count) {
  for (size_t i = 0; i < count; ++i) values[i] = std::sqrt(values[i]);
}

}  // namespace learnd::kernels
