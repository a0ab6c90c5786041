#pragma once

#include <optional>
#include <span>
#include <vector>

#include "core/math/matrix.h"

namespace learnd {

// Sums of squares of coordinates up to this stay finite in 32 bits.
inline constexpr float kLargestCoordinate = 1e15F;

// Dense coordinates, and then sparse ones whose indices rise.
struct Point {
  std::span<const float> dense;
  std::span<const uint32_t> indices;
  std::span<const float> values;

  // Whether no coordinate is NaN or beyond kLargestCoordinate.
  bool InRange() const;
  // Whether the indices rise and are below `sparse_width`.
  bool WellFormed(size_t sparse_width) const;
  double SquaredSparseLength() const;
};

// The sum over all coordinates of |a - b|^power, in 64 bits.
double SumOfPowers(const Point& a, const Point& b, double power);

// Rows of 32-bit coordinates, for learners that visit them many times. Immutable and cheap to copy.
class Points {
 public:
  Points() = default;
  // `sparse` is empty, or has all the rows.
  Points(size_t rows, size_t width, Buffer<float> dense, SparseRows sparse = {});
  // A copy of each point(i).
  static Points Of(size_t rows, size_t width, absl::FunctionRef<Point(size_t)> point);
  static absl::StatusOr<Points> Load(const StateReader& state, size_t width, size_t sparse_width);
  void Save(StateWriter state) const;

  size_t rows() const { return rows_; }
  size_t width() const { return width_; }
  const Buffer<float>& dense() const { return dense_; }
  size_t sparse_entries() const { return offsets_.empty() ? 0 : offsets_[rows_] - offsets_[0]; }

  Point operator[](size_t row) const {
    const std::span dense(dense_.data() + row * width_, width_);
    if (offsets_.empty()) return {dense};
    const size_t count = offsets_[row + 1] - offsets_[row];
    return {
        dense, {indices_.data() + offsets_[row], count}, {values_.data() + offsets_[row], count}};
  }
  // In constant time.
  Points Slice(size_t begin, size_t end) const;
  Points Gather(std::span<const uint32_t> rows) const;
  // The first row that is not InRange. Nothing else may be done with such a row.
  std::optional<size_t> FindOutOfRange() const;
  size_t MemoryBytes() const;

 private:
  size_t rows_ = 0;
  size_t width_ = 0;
  Buffer<float> dense_;
  Buffer<uint64_t> offsets_;  // Empty if no row has a sparse coordinate.
  Buffer<uint32_t> indices_;
  Buffer<float> values_;
};

// How the rows of a matrix become points. Sparse features that many rows have become dense
// coordinates, which are faster; they follow the dense features in order of first appearance, so
// that renaming a category changes nothing.
class PointLayout {
 public:
  // With `unit_length`, each point is divided by its length, which makes half the squared distance
  // the cosine distance. A row of zeros is then at right angles to all other rows.
  static PointLayout Choose(const Matrix& x, bool unit_length = false);
  static absl::StatusOr<PointLayout> Load(const StateReader& state, MatrixShape shape);
  void Save(StateWriter state) const;

  size_t width() const { return shape_.dense + promoted_.size() + (unit_length_ ? 1 : 0); }
  size_t sparse_width() const { return promoted_.size() < shape_.sparse ? shape_.sparse : 0; }

  // The sparse features that became dense coordinates, in order.
  std::span<const uint32_t> promoted() const { return promoted_; }

  Points Convert(const RowBlock& block) const;
  // In parallel. A coordinate that is out of range is an error.
  absl::StatusOr<Points> Convert(const Matrix& x, const FitContext& context) const;
  size_t MemoryBytes() const { return sizeof(uint32_t) * (promoted_.size() + places_.size()); }

 private:
  static constexpr uint32_t kStaysSparse = ~uint32_t{0};

  PointLayout(MatrixShape shape, std::vector<uint32_t> promoted, bool unit_length);
  void Write(const RowBlock& block, float* dense, SparseRows& sparse) const;

  MatrixShape shape_;
  std::vector<uint32_t> promoted_;
  std::vector<uint32_t> places_;  // The dense coordinate of each sparse feature.
  bool unit_length_;
};

// The sparse coordinates of some points, by index.
class SparseColumns {
 public:
  SparseColumns() = default;
  explicit SparseColumns(const Points& points);

  bool empty() const { return entries_.empty(); }
  // out[p] += factor * (the sparse part of `query` . that of point p).
  void AddDots(const Point& query, float factor, float* out) const;
  size_t MemoryBytes() const { return 8 * (starts_.size() + entries_.size()); }

 private:
  struct Entry {
    uint32_t point;
    float value;
  };
  std::vector<uint64_t> starts_;
  std::vector<Entry> entries_;
};

}  // namespace learnd
