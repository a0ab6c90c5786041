#include "core/math/points.h"

#include <atomic>
#include <numeric>

#include "core/math/kernels/distances.h"
#include "core/math/parallel.h"

namespace learnd {
namespace {

bool AllInRange(std::span<const float> values) {
  int beyond = 0;
  for (const float value : values) beyond |= std::abs(value) <= kLargestCoordinate ? 0 : 1;
  return beyond == 0;
}

void Append(const Point& point, SparseRows& rows) {
  rows.indices.insert(rows.indices.end(), point.indices.begin(), point.indices.end());
  rows.values.insert(rows.values.end(), point.values.begin(), point.values.end());
  rows.offsets.push_back(rows.indices.size());
}

// The last dense coordinate is 0, and becomes 1 if all the others are.
void DivideByLength(std::span<float> dense, std::span<float> sparse) {
  double squares = 0;
  for (const auto part : {dense, sparse}) {
    for (const double value : part) squares += value * value;
  }
  if (squares == 0) {
    dense.back() = 1;
    return;
  }
  const double factor = 1 / std::sqrt(squares);
  for (const auto part : {dense, sparse}) {
    for (float& value : part) value = static_cast<float>(value * factor);
  }
}

}  // namespace

bool Point::InRange() const { return AllInRange(dense) && AllInRange(values); }

bool Point::WellFormed(size_t sparse_width) const {
  return indices.empty() ||
         (indices.back() < sparse_width &&
          std::ranges::adjacent_find(indices, std::greater_equal()) == indices.end());
}

double Point::SquaredSparseLength() const {
  double squares = 0;
  for (const double value : values) squares += value * value;
  return squares;
}

double SumOfPowers(const Point& a, const Point& b, double power) {
  double sum = kernels::SumOfPowers(a.dense.data(), b.dense.data(), a.dense.size(), power);
  for (size_t i = 0, j = 0; i < a.indices.size() || j < b.indices.size();) {
    const uint32_t in_a = i < a.indices.size() ? a.indices[i] : UINT32_MAX;
    const uint32_t in_b = j < b.indices.size() ? b.indices[j] : UINT32_MAX;
    const double from = in_a <= in_b ? a.values[i++] : 0;
    const double to = in_b <= in_a ? b.values[j++] : 0;
    sum += kernels::PowerOf(from - to, power);
  }
  return sum;
}

Points::Points(size_t rows, size_t width, Buffer<float> dense, SparseRows sparse)
    : rows_(rows), width_(width), dense_(std::move(dense)) {
  if (sparse.indices.empty()) return;
  offsets_ = std::move(sparse.offsets);
  indices_ = std::move(sparse.indices);
  values_ = std::move(sparse.values);
}

Points Points::Of(size_t rows, size_t width, absl::FunctionRef<Point(size_t)> point) {
  BufferWriter<float> dense(rows * width);
  SparseRows sparse;
  sparse.Clear();
  for (size_t row = 0; row < rows; ++row) {
    const Point source = point(row);
    std::ranges::copy(source.dense, dense.data() + row * width);
    Append(source, sparse);
  }
  return {rows, width, std::move(dense).Finish(), std::move(sparse)};
}

absl::StatusOr<Points> Points::Load(const StateReader& state, size_t width, size_t sparse_width) {
  ASSIGN_OR_RETURN(const auto counts, state.Array<uint32_t>("sparse_counts"));
  SparseRows sparse;
  sparse.Clear();
  for (const uint32_t count : counts) sparse.offsets.push_back(sparse.offsets.back() + count);
  ASSIGN_OR_RETURN(auto dense, state.Array<float>("dense", counts.size() * width));
  ASSIGN_OR_RETURN(sparse.indices, state.Array<uint32_t>("indices", sparse.offsets.back()));
  ASSIGN_OR_RETURN(sparse.values, state.Array<float>("values", sparse.offsets.back()));
  Points points(counts.size(), width, std::move(dense), std::move(sparse));
  for (size_t row = 0; row < points.rows(); ++row) {
    if (!points[row].InRange() || !points[row].WellFormed(sparse_width)) {
      return state.Damaged("it has an impossible point");
    }
  }
  return points;
}

void Points::Save(StateWriter state) const {
  std::vector<uint32_t> counts(rows_);
  for (size_t row = 0; row < rows_; ++row) counts[row] = (*this)[row].indices.size();
  const size_t first = offsets_.empty() ? 0 : offsets_[0];
  state.Array("sparse_counts", counts);
  state.Array("indices", indices_.span().subspan(first, sparse_entries()));
  state.Array("values", values_.span().subspan(first, sparse_entries()));
  state.Array("dense", dense_.span());
}

Points Points::Slice(size_t begin, size_t end) const {
  Points slice = *this;
  slice.rows_ = end - begin;
  slice.dense_ = dense_.Slice(begin * width_, end * width_);
  if (!offsets_.empty()) slice.offsets_ = offsets_.Slice(begin, end + 1);
  return slice;
}

Points Points::Gather(std::span<const uint32_t> rows) const {
  return Of(rows.size(), width_, [&](size_t i) { return (*this)[rows[i]]; });
}

std::optional<size_t> Points::FindOutOfRange() const {
  for (size_t row = 0; row < rows_; ++row) {
    if (!(*this)[row].InRange()) return row;
  }
  return std::nullopt;
}

size_t Points::MemoryBytes() const {
  return 4 * dense_.size() + 8 * (offsets_.size() + sparse_entries());
}

PointLayout::PointLayout(MatrixShape shape, std::vector<uint32_t> promoted, bool unit_length)
    : shape_(shape),
      promoted_(std::move(promoted)),
      places_(shape.sparse, kStaysSparse),
      unit_length_(unit_length) {
  for (size_t i = 0; i < promoted_.size(); ++i) places_[promoted_[i]] = shape.dense + i;
}

PointLayout PointLayout::Choose(const Matrix& x, bool unit_length) {
  constexpr size_t kSurveyRows = 2048;
  constexpr size_t kRowsPerEntry = 16;  // A vector of coordinates costs as much as one entry.
  std::vector<uint32_t> seen;
  std::vector<uint32_t> counts(x.shape().sparse);
  const size_t rows = counts.empty() ? 0 : std::min(x.rows(), kSurveyRows);
  BlockBuffer buffer;
  for (size_t i = 0; i < rows; ++i) {
    const size_t row = i * x.rows() / rows;
    const RowBlock block = x.Read(row, row + 1, buffer);
    for (size_t e = block.offsets[0]; e < block.offsets[1]; ++e) {
      if (counts[block.indices[e]]++ == 0) seen.push_back(block.indices[e]);
    }
  }
  std::erase_if(seen, [&](uint32_t feature) { return counts[feature] * kRowsPerEntry < rows; });
  return {x.shape(), std::move(seen), unit_length};
}

absl::StatusOr<PointLayout> PointLayout::Load(const StateReader& state, MatrixShape shape) {
  ASSIGN_OR_RETURN(auto promoted, state.Array<uint32_t>("promoted"));
  ASSIGN_OR_RETURN(const uint8_t unit_length, state.Scalar<uint8_t>("unit_length"));
  std::vector<bool> taken(shape.sparse);
  for (const uint32_t feature : promoted) {
    if (feature >= shape.sparse || taken[feature]) return state.Damaged("a feature is impossible");
    taken[feature] = true;
  }
  return PointLayout(shape, std::move(promoted), unit_length != 0);
}

void PointLayout::Save(StateWriter state) const {
  state.Array("promoted", promoted_);
  state.Scalar<uint8_t>("unit_length", unit_length_);
}

void PointLayout::Write(const RowBlock& block, float* dense, SparseRows& sparse) const {
  const size_t stride = width();
  std::vector<std::pair<uint32_t, float>> entries;
  if (block.offsets != nullptr) sparse.Clear();
  for (size_t r = 0; r < block.rows; ++r, dense += stride) {
    std::copy_n(block.dense + r * shape_.stride(), shape_.dense, dense);
    std::fill(dense + shape_.dense, dense + stride, 0);
    const size_t first = sparse.values.size();
    if (block.offsets != nullptr) {
      entries.clear();
      for (size_t e = block.offsets[r]; e < block.offsets[r + 1]; ++e) {
        const uint32_t place = places_[block.indices[e]];
        if (place == kStaysSparse) {
          entries.emplace_back(block.indices[e], block.values[e]);
        } else {
          dense[place] += block.values[e];
        }
      }
      std::ranges::sort(entries);
      for (const auto& [index, value] : entries) {
        if (sparse.indices.size() == first || sparse.indices.back() != index) {
          sparse.indices.push_back(index);
          sparse.values.push_back(0);
        }
        sparse.values.back() += value;
      }
      sparse.offsets.push_back(sparse.indices.size());
    }
    if (unit_length_) DivideByLength({dense, stride}, std::span(sparse.values).subspan(first));
  }
}

Points PointLayout::Convert(const RowBlock& block) const {
  BufferWriter<float> dense(block.rows * width());
  SparseRows sparse;
  Write(block, dense.data(), sparse);
  return {block.rows, width(), std::move(dense).Finish(), std::move(sparse)};
}

absl::StatusOr<Points> PointLayout::Convert(const Matrix& x, const FitContext& context) const {
  const size_t block_rows = BlockRows(shape_.stride());
  const Shards shards(x.rows(), 8 * x.entries(), 0, x.entries());
  BufferWriter<float> dense(x.rows() * width());
  std::vector<std::vector<SparseRows>> parts(shards.count);
  std::atomic<bool> in_range = true;
  ParallelFor(shards.count, [&](size_t shard) {
    BlockBuffer buffer;
    for (size_t begin = shards.begin(shard); begin < shards.end(shard); begin += block_rows) {
      const size_t end = std::min(begin + block_rows, shards.end(shard));
      float* out = dense.data() + begin * width();
      SparseRows& part = parts[shard].emplace_back();
      Write(x.Read(begin, end, buffer), out, part);
      if (!AllInRange({out, (end - begin) * width()}) || !AllInRange(part.values)) in_range = false;
    }
  });
  RETURN_IF_ERROR(context.CheckCancelled());
  if (!in_range) return Invalid("a feature is beyond 1e15; correct it, or leave scale at auto");
  SparseRows sparse;
  sparse.Clear();
  for (std::vector<SparseRows>& shard : parts) {
    for (const SparseRows& part : std::exchange(shard, {})) {
      for (size_t row = 1; row < part.offsets.size(); ++row) sparse.AppendRow(part, row - 1);
    }
  }
  return Points(x.rows(), width(), std::move(dense).Finish(), std::move(sparse));
}

SparseColumns::SparseColumns(const Points& points) : entries_(points.sparse_entries()) {
  if (empty()) return;
  // Counted two places on, so that filling leaves each start in its own place.
  for (size_t row = 0; row < points.rows(); ++row) {
    for (const size_t index : points[row].indices) {
      if (index + 3 > starts_.size()) starts_.resize(index + 3);
      ++starts_[index + 2];
    }
  }
  std::partial_sum(starts_.begin(), starts_.end(), starts_.begin());
  for (uint32_t row = 0; row < points.rows(); ++row) {
    const Point point = points[row];
    for (size_t e = 0; e < point.indices.size(); ++e) {
      entries_[starts_[point.indices[e] + 1]++] = {row, point.values[e]};
    }
  }
}

void SparseColumns::AddDots(const Point& query, float factor, float* out) const {
  for (size_t e = 0; e < query.indices.size() && query.indices[e] + 1 < starts_.size(); ++e) {
    const float scaled = factor * query.values[e];
    for (size_t i = starts_[query.indices[e]]; i < starts_[query.indices[e] + 1]; ++i) {
      out[entries_[i].point] += scaled * entries_[i].value;
    }
  }
}

}  // namespace learnd
