#include "core/learners/svm/kernel.h"

#include "core/math/kernels/distances.h"
#include "core/math/kernels/svm.h"
#include "core/math/parallel.h"

namespace learnd {

using kernels::kPanel;

KernelBasis::KernelBasis(Points points, KernelFunction function)
    : points_(std::move(points)),
      function_(function),
      stride_(kernels::PadToPanels(points_.rows())),
      panels_(stride_ * points_.width()),
      columns_(points_) {
  const size_t width = points_.width();
  for (size_t row = 0; row < points_.rows(); ++row) {
    const Point point = points_[row];
    const size_t first = row / kPanel * kPanel * width + row % kPanel;
    for (size_t j = 0; j < width; ++j) panels_[first + j * kPanel] = point.dense[j];
    if (!columns_.empty()) sparse_lengths_.push_back(point.SquaredSparseLength());
  }
}

void KernelBasis::AddSparse(const Point& query, float* out) const {
  const bool gaussian = function_.degree == 0;
  if (gaussian) {
    const auto own = static_cast<float>(query.SquaredSparseLength());
    for (size_t p = 0; p < sparse_lengths_.size(); ++p) out[p] += own + sparse_lengths_[p];
    for (size_t p = 0; columns_.empty() && own > 0 && p < stride_; ++p) out[p] += own;
  }
  columns_.AddDots(query, gaussian ? -2 : 1, out);
}

void KernelBasis::Apply(float* values, size_t count) const {
  if (function_.degree == 0) {
    kernels::ApplyGaussian(function_.gamma, values, count);
  } else {
    kernels::ApplyPolynomial(function_.gamma, function_.offset, function_.degree, values, count);
  }
}

void KernelBasis::Evaluate(const Points& queries, float* out) const {
  kernels::CompareWithPanels(function_.degree == 0, queries.dense().data(), queries.rows(),
                             points_.width(), panels_.data(), stride_, out);
  for (size_t q = 0; q < queries.rows(); ++q, out += stride_) {
    AddSparse(queries[q], out);
    Apply(out, stride_);
  }
}

void KernelBasis::EvaluateOwn(size_t row, bool parallel, float* out) const {
  constexpr size_t kLeastWork = 100'000;
  const Point query = points_[row];
  const size_t panels = stride_ / kPanel;
  const size_t work = stride_ * (points_.width() + 8);
  const size_t parts = parallel ? std::clamp<size_t>(work / kLeastWork, 1, ThreadCount()) : 1;
  ParallelFor(parts, [&](size_t part) {
    const size_t begin = panels * part / parts * kPanel;
    const size_t count = panels * (part + 1) / parts * kPanel - begin;
    kernels::CompareWithPanels(function_.degree == 0, query.dense.data(), 1, points_.width(),
                               panels_.data() + begin * points_.width(), count, out + begin);
    if (columns_.empty()) Apply(out + begin, count);
  });
  if (columns_.empty()) return;
  AddSparse(query, out);
  Apply(out, stride_);
}

AlignedVector<float> KernelBasis::Diagonal() const {
  AlignedVector<float> diagonal(stride_);
  for (size_t row = 0; row < points_.rows() && function_.degree > 0; ++row) {
    const Point point = points_[row];
    diagonal[row] = kernels::DotFloats(point.dense.data(), point.dense.data(), point.dense.size()) +
                    point.SquaredSparseLength();
  }
  Apply(diagonal.data(), stride_);
  return diagonal;
}

size_t KernelBasis::MemoryBytes() const {
  return points_.MemoryBytes() + columns_.MemoryBytes() +
         sizeof(float) * (panels_.size() + sparse_lengths_.size());
}

KernelCache::KernelCache(const KernelBasis& basis, size_t bytes, bool parallel)
    : basis_(basis),
      parallel_(parallel),
      capacity_(std::max<size_t>(
          2, std::min(bytes / (sizeof(float) * basis.stride()), basis.points().rows()))),
      memory_(capacity_ * basis.stride()),
      slot_of_row_(basis.points().rows(), kAbsent) {}

const float* KernelCache::Row(size_t row) {
  uint32_t& slot = slot_of_row_[row];
  if (slot == kAbsent) {
    if (row_of_slot_.size() < capacity_) {
      slot = row_of_slot_.size();
      row_of_slot_.push_back(row);
      last_use_.push_back(0);
    } else {
      slot = std::ranges::min_element(last_use_) - last_use_.begin();
      slot_of_row_[std::exchange(row_of_slot_[slot], row)] = kAbsent;
    }
    basis_.EvaluateOwn(row, parallel_, memory_.data() + slot * basis_.stride());
    ++rows_computed_;
  }
  last_use_[slot] = ++uses_;
  return memory_.data() + slot * basis_.stride();
}

}  // namespace learnd
