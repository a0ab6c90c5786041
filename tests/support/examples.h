#pragma once

#include "core/data/dataset.h"
#include "core/math/random.h"

namespace learnd {

// Numbers "a" and "b", a category "colour" and a label "y" that depends on all three.
inline Table ExampleRows(size_t rows, uint64_t seed = 1) {
  Random random(seed);
  std::vector<double> a(rows);
  std::vector<double> b(rows);
  std::vector<int32_t> colour(rows);
  std::vector<int32_t> y(rows);
  for (size_t row = 0; row < rows; ++row) {
    a[row] = random.Normal();
    b[row] = 100 * random.Normal();
    colour[row] = static_cast<int32_t>(random.Below(3));
    y[row] = 2 * a[row] - b[row] / 100 + colour[row] - 1 + 0.5 * random.Normal() > 0 ? 1 : 0;
  }
  return Table({{"a", Column::Numbers(Buffer<double>(std::move(a)))},
                {"b", Column::Numbers(Buffer<double>(std::move(b)))},
                {"colour", Column::Categories(std::move(colour), {"red", "green", "blue"})},
                {"y", Column::Categories(std::move(y), {"no", "yes"})}});
}

inline ColumnUse TargetY() { return {.roles = {{kTargetRole, "y"}}}; }

}  // namespace learnd
