#pragma once

#include <span>
#include <vector>

#include "core/math/doubles.h"

namespace learnd {

// A square matrix of which only the lower triangle counts. Row-major.
struct Symmetric {
  size_t side = 0;
  Doubles values;

  double& operator()(size_t row, size_t column) { return values[row * side + column]; }
  double operator()(size_t row, size_t column) const { return values[row * side + column]; }

  // The rows and columns in `kept`, which ascends.
  Symmetric Select(std::span<const size_t> kept) const {
    Symmetric part = {kept.size(), Doubles(kept.size() * kept.size())};
    for (size_t i = 0; i < kept.size(); ++i) {
      for (size_t j = 0; j <= i; ++j) part(i, j) = (*this)(kept[i], kept[j]);
    }
    return part;
  }
};

}  // namespace learnd
