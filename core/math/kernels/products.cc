// Eigen's products first repack both operands, which for a few outputs costs more than the
// arithmetic, and it has none for bytes. These keep a tile of sums in registers instead.

#include "core/math/kernels/products.h"

#include <cmath>
#include <iterator>

#include "core/math/kernels/tiles.h"

namespace learnd::kernels {
namespace {

constexpr size_t kTileOutputs = 5;

// scores[r][k] = rows[r] . coefficients[k].
template <size_t Rows, size_t Outputs>
void DotTile(const double* rows, const double* coefficients, size_t stride, double* scores,
             size_t outputs) {
  DoubleVector sums[Rows][Outputs] = {};
  for (size_t j = 0; j < stride; j += kLanesOf<double>) {
#pragma GCC unroll 8
    for (size_t k = 0; k < Outputs; ++k) {
      const DoubleVector factor = LoadVector(coefficients + k * stride + j);
#pragma GCC unroll 8
      for (size_t r = 0; r < Rows; ++r) sums[r][k] += factor * LoadVector(rows + r * stride + j);
    }
  }
#pragma GCC unroll 8
  for (size_t r = 0; r < Rows; ++r) {
#pragma GCC unroll 8
    for (size_t k = 0; k < Outputs; ++k) scores[r * outputs + k] = SumOfLanes(sums[r][k]);
  }
}

enum class Part : uint8_t { kWhole, kLowerTriangle };

// c += a' b, where a has `outputs` columns and b has b.stride.
template <class T>
void AddOuterProducts(Strided<const T> a, size_t outputs, Strided<const T> b, size_t rows,
                      Part part, Strided<T> c) {
  ForEachTile<kTileVectors>(0, b.stride / kLanesOf<T>, [&](size_t vector, auto vectors) {
    const size_t j = vector * kLanesOf<T>;
    ForEachTile<kTileOutputs>(part == Part::kWhole ? 0 : j, outputs, [&](size_t i, auto height) {
      SumTile<height(), decltype(vectors)::value>(a.From(0, i), b.From(0, j), rows, Product(),
                                                  [&](size_t row, size_t column, auto sums) {
                                                    T* out = c.At(i + row, j + column);
                                                    Store(sums + LoadVector(out), out);
                                                  });
    });
  });
}

void AddSparseGram(const RowBlock& block, const double* weights, double* gram) {
  const size_t stride = block.shape.stride();
  const size_t side = block.shape.columns();
  for (size_t r = 0; r < block.rows; ++r) {
    const double* row = block.dense + r * stride;
    for (size_t e = block.offsets[r]; e < block.offsets[r + 1]; ++e) {
      const double factor = (weights ? weights[r] : 1) * block.values[e];
      const size_t column = stride + block.indices[e];
      double* line = gram + column * side;
      for (size_t j = 0; j < stride; j += kLanesOf<double>) {
        const DoubleVector total = LoadVector(line + j) + factor * LoadVector(row + j);
        std::memcpy(line + j, &total, sizeof(total));
      }
      line[column] += factor * block.values[e];
      for (size_t earlier = block.offsets[r]; earlier < e; ++earlier) {
        const size_t other = stride + block.indices[earlier];
        const double product = factor * block.values[earlier];
        gram[std::max(column, other) * side + std::min(column, other)] +=
            other == column ? 2 * product : product;
      }
    }
  }
}

// The two sparse products. Outputs is a size_t, or a constant so that its loop unrolls.
template <class Outputs>
void AddSparseScores(const RowBlock& block, const double* __restrict coefficients, Outputs outputs,
                     double* __restrict scores) {
  for (size_t r = 0; r < block.rows; ++r) {
    for (size_t e = block.offsets[r]; e < block.offsets[r + 1]; ++e) {
      const double* column = coefficients + block.indices[e] * size_t{outputs};
      for (size_t k = 0; k < outputs; ++k) scores[r * outputs + k] += block.values[e] * column[k];
    }
  }
}

template <class Outputs>
void AddSparseSlopes(const RowBlock& block, const double* __restrict slopes, Outputs outputs,
                     double* __restrict coefficients) {
  for (size_t r = 0; r < block.rows; ++r) {
    for (size_t e = block.offsets[r]; e < block.offsets[r + 1]; ++e) {
      double* column = coefficients + block.indices[e] * size_t{outputs};
      for (size_t k = 0; k < outputs; ++k) column[k] += block.values[e] * slopes[r * outputs + k];
    }
  }
}

constexpr std::integral_constant<size_t, 1> kOneOutput;

}  // namespace

double Dot(const double* a, const double* b, size_t size) {
  DoubleVector sums[4] = {};
  size_t i = 0;
  while (i + std::size(sums) * kLanesOf<double> <= size) {
    for (DoubleVector& sum : sums) {
      sum += LoadVector(a + i) * LoadVector(b + i);
      i += kLanesOf<double>;
    }
  }
  double total = SumOfLanes((sums[0] + sums[1]) + (sums[2] + sums[3]));
  for (; i < size; ++i) total += a[i] * b[i];
  return total;
}

double DotWithDifference(const double* a, const double* b, const double* c, size_t size) {
  double total = 0;
#pragma omp simd reduction(+ : total)
  for (size_t i = 0; i < size; ++i) total += a[i] * (b[i] - c[i]);
  return total;
}

double LargestProduct(const double* a, const double* b, size_t size) {
  double largest = 0;
#pragma omp simd reduction(max : largest)
  for (size_t i = 0; i < size; ++i) {
    const double product = std::abs(a[i] * b[i]);
    largest = product > largest ? product : largest;
  }
  return largest;
}

void AddScaled(double factor, const double* x, double* y, size_t size) {
#pragma omp simd
  for (size_t i = 0; i < size; ++i) y[i] += factor * x[i];
}

void Multiply(const RowBlock& block, const double* coefficients, size_t outputs, double* scores) {
  const size_t stride = block.shape.stride();
  ForEachTile<kTileOutputs>(0, outputs, [&](size_t k, auto width) {
    ForEachTile<kTileVectors>(0, block.rows, [&](size_t r, auto height) {
      DotTile<height(), decltype(width)::value>(block.dense + r * stride, coefficients + k * stride,
                                                stride, scores + r * outputs + k, outputs);
    });
  });
  if (block.offsets == nullptr) return;
  if (outputs == 1) {
    AddSparseScores(block, coefficients + stride, kOneOutput, scores);
  } else {
    AddSparseScores(block, coefficients + stride * outputs, outputs, scores);
  }
}

void AddTransposedProduct(const RowBlock& block, const double* slopes, size_t outputs,
                          double* coefficients) {
  const size_t stride = block.shape.stride();
  AddOuterProducts<double>({slopes, outputs}, outputs, {block.dense, stride}, block.rows,
                           Part::kWhole, {coefficients, stride});
  if (block.offsets == nullptr) return;
  if (outputs == 1) {
    AddSparseSlopes(block, slopes, kOneOutput, coefficients + stride);
  } else {
    AddSparseSlopes(block, slopes, outputs, coefficients + stride * outputs);
  }
}

void AddGram(const RowBlock& block, const double* weights, double* scratch, double* gram) {
  const size_t stride = block.shape.stride();
  for (size_t r = 0; weights != nullptr && r < block.rows; ++r) {
    const double* row = block.dense + r * stride;
    for (size_t j = 0; j < stride; j += kLanesOf<double>) {
      const DoubleVector weighted = weights[r] * LoadVector(row + j);
      std::memcpy(scratch + r * stride + j, &weighted, sizeof(weighted));
    }
  }
  AddOuterProducts<double>({weights ? scratch : block.dense, stride}, block.shape.dense + 1,
                           {block.dense, stride}, block.rows, Part::kLowerTriangle,
                           {gram, block.shape.columns()});
  if (block.offsets != nullptr) AddSparseGram(block, weights, gram);
}

void AddSquares(const RowBlock& block, const double* weights, double* diagonal) {
  const size_t stride = block.shape.stride();
  for (size_t r = 0; r < block.rows; ++r) {
    const double weight = weights ? weights[r] : 1;
    const double* row = block.dense + r * stride;
#pragma omp simd
    for (size_t j = 0; j < stride; ++j) diagonal[j] += weight * row[j] * row[j];
    if (block.offsets == nullptr) continue;
    for (size_t e = block.offsets[r]; e < block.offsets[r + 1]; ++e) {
      diagonal[stride + block.indices[e]] += weight * block.values[e] * block.values[e];
    }
  }
}

void AddByteGram(const uint8_t* bytes, size_t rows, size_t width, int32_t* scratch, int32_t* gram) {
  const size_t side = ByteGramSide(width);
  for (size_t r = 0; r < rows; r += 2) {
    const uint8_t* first = bytes + r * width;
    const bool paired = r + 1 < rows;
    const uint8_t* second = paired ? first + width : first;
    const int32_t high = paired ? 1 << 16 : 0;
    int32_t* __restrict pairs = scratch + r / 2 * side;
    for (size_t j = 0; j < width; ++j) pairs[j] = first[j] + second[j] * high;
    pairs[width] = 1 + high;
    std::fill(pairs + width + 1, pairs + side, 0);
  }
  AddOuterProducts<int32_t>({scratch, side}, width + 1, {scratch, side}, (rows + 1) / 2,
                            Part::kLowerTriangle, {gram, side});
}

}  // namespace learnd::kernels
