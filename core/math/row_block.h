#pragma once

#include <cstddef>
#include <cstdint>

namespace learnd {

// Dense rows are padded to a multiple of this many doubles, so kernels need no remainder loops.
inline constexpr size_t kRowPadding = 8;

inline constexpr size_t PadRow(size_t width) {
  return (width + kRowPadding - 1) / kRowPadding * kRowPadding;
}

// The columns of a matrix, in order: the dense features, a constant (1, or 0 for a model with no
// intercept), zeros up to stride(), and the sparse features.
struct MatrixShape {
  size_t dense = 0;
  size_t sparse = 0;

  size_t constant() const { return dense; }
  size_t stride() const { return PadRow(dense + 1); }
  size_t columns() const { return stride() + sparse; }
  size_t features() const { return dense + sparse; }

  // Where a linear model with `outputs` scores keeps one of its columns() * outputs coefficients.
  // The dense ones lie output by output and the sparse ones column by column, as kernels read them.
  size_t Coefficient(size_t column, size_t output, size_t outputs) const {
    return column < stride() ? output * stride() + column : column * outputs + output;
  }
};

// A view of consecutive rows of a matrix.
struct RowBlock {
  MatrixShape shape;
  size_t rows = 0;
  const double* dense = nullptr;  // shape.stride() values for each row.
  // Null if shape.sparse is 0. Otherwise row r has the entries from offsets[r] up to
  // offsets[r + 1]. Indices count from the first sparse column; a repeated one's values add.
  const uint64_t* offsets = nullptr;
  const uint32_t* indices = nullptr;
  const float* values = nullptr;

  RowBlock Slice(size_t begin, size_t end) const {
    return {
        shape,   end - begin, dense + begin * shape.stride(), offsets ? offsets + begin : nullptr,
        indices, values};
  }
};

}  // namespace learnd
