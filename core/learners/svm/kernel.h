#pragma once

#include "core/math/points.h"

namespace learnd {

// exp(-gamma |x - y|^2) if `degree` is 0, and otherwise (gamma x.y + offset)^degree.
struct KernelFunction {
  float gamma = 1;
  float offset = 0;
  uint32_t degree = 0;
};

// Points, laid out so that the kernel between a query and all of them is quick. Immutable.
class KernelBasis {
 public:
  KernelBasis(Points points, KernelFunction function);

  const Points& points() const { return points_; }
  KernelFunction function() const { return function_; }
  // The length of a row of results. Those beyond the points are finite and mean nothing.
  size_t stride() const { return stride_; }

  // Writes a row for each query, which does not depend on the others.
  void Evaluate(const Points& queries, float* out) const;
  // The row of one of its own points, on several threads if that pays and `parallel` allows it.
  void EvaluateOwn(size_t row, bool parallel, float* out) const;
  // The kernel between each point and itself, as a row.
  AlignedVector<float> Diagonal() const;
  size_t MemoryBytes() const;

 private:
  void AddSparse(const Point& query, float* out) const;
  void Apply(float* values, size_t count) const;

  Points points_;
  KernelFunction function_;
  size_t stride_;
  AlignedVector<float> panels_;
  SparseColumns columns_;
  std::vector<float> sparse_lengths_;  // Squared. Empty if `columns_` is.
};

// The most recently used rows of the kernel matrix, within a budget. Not thread-safe.
class KernelCache {
 public:
  // It holds two rows whatever `bytes` is. `basis` must outlive it.
  KernelCache(const KernelBasis& basis, size_t bytes, bool parallel);

  const KernelBasis& basis() const { return basis_; }
  // Valid until the next call but one.
  const float* Row(size_t row);
  size_t rows_computed() const { return rows_computed_; }

 private:
  static constexpr uint32_t kAbsent = ~uint32_t{0};

  const KernelBasis& basis_;
  const bool parallel_;
  const size_t capacity_;
  const BufferWriter<float> memory_;
  std::vector<uint32_t> slot_of_row_;
  std::vector<uint32_t> row_of_slot_;
  std::vector<uint64_t> last_use_;  // Of each slot.
  uint64_t uses_ = 0;
  size_t rows_computed_ = 0;
};

}  // namespace learnd
