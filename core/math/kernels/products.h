#pragma once

#include "core/math/kernels/export.h"
#include "core/math/row_block.h"

// Products of a block of rows X. Coefficients are laid out as MatrixShape::Coefficient says, and
// scores and slopes row after row, `outputs` to a row.

namespace learnd::kernels {

LEARND_KERNEL double Dot(const double* a, const double* b, size_t size);

// a . (b - c).
LEARND_KERNEL double DotWithDifference(const double* a, const double* b, const double* c,
                                       size_t size);

// The largest |a[i] b[i]|.
LEARND_KERNEL double LargestProduct(const double* a, const double* b, size_t size);

// y += factor * x.
LEARND_KERNEL void AddScaled(double factor, const double* x, double* y, size_t size);

// scores = X coefficients. A row's scores do not depend on the other rows of the block.
LEARND_KERNEL void Multiply(const RowBlock& block, const double* coefficients, size_t outputs,
                            double* scores);

// coefficients += X' slopes.
LEARND_KERNEL void AddTransposedProduct(const RowBlock& block, const double* slopes, size_t outputs,
                                        double* coefficients);

// The lower triangle of `gram`, a row-major square of side columns(), += X' diag(weights) X.
// Entries above the diagonal may change. Null weights are all 1; others need `scratch` for the
// dense rows.
LEARND_KERNEL void AddGram(const RowBlock& block, const double* weights, double* scratch,
                           double* gram);

// As AddGram, for the diagonal alone.
LEARND_KERNEL void AddSquares(const RowBlock& block, const double* weights, double* diagonal);

// The side of AddByteGram's result, and how many rows it can hold without overflow.
inline constexpr size_t ByteGramSide(size_t width) { return (width + 16) / 16 * 16; }
inline constexpr size_t kMaxByteGramRows = 32768;

// As AddGram, exactly and four times as fast, for unweighted rows of `width` bytes, each taken to
// end with a further 1. `scratch` holds ByteGramSide(width) values for every two rows.
LEARND_KERNEL void AddByteGram(const uint8_t* bytes, size_t rows, size_t width, int32_t* scratch,
                               int32_t* gram);

}  // namespace learnd::kernels
