#pragma once

#include <algorithm>
#include <cmath>
#include <memory>
#include <span>
#include <vector>

#include "core/data/buffer.h"
#include "core/math/aligned_vector.h"
#include "core/math/kernels/products.h"

namespace learnd {

using Doubles = AlignedVector<double>;

inline double Dot(std::span<const double> a, std::span<const double> b) {
  return kernels::Dot(a.data(), b.data(), a.size());
}

// y += factor * x.
inline void AddScaled(double factor, std::span<const double> x, std::span<double> y) {
  kernels::AddScaled(factor, x.data(), y.data(), x.size());
}

inline bool AllFinite(std::span<const double> values) {
  return std::ranges::all_of(values, [](double value) { return std::isfinite(value); });
}

// Uninitialised working memory that is reused from one block of rows to the next.
class Scratch {
 public:
  // Valid until the next call.
  double* Get(size_t size) {
    if (size <= std::size(small_)) return small_;
    if (size > capacity_) {
      large_ = AllocateBytes(size * sizeof(double));
      capacity_ = size;
    }
    return static_cast<double*>(large_.get());
  }

 private:
  alignas(64) double small_[128];  // Spares a prediction for one row an allocation.
  std::shared_ptr<void> large_;
  size_t capacity_ = 0;
};

}  // namespace learnd
