// Products of 16-bit copies of the points, twice as fast as products of floats, give a lower bound
// on each distance. Only a point whose bound beats a query's worst neighbour is measured.
//
// Rounding moves a row x by at most |x| sqrt(width) / (2 kQuanta), so it moves |x - y|^2 by less
// than (|x|^2 + |y|^2) sqrt(width) / kQuanta, which the bound gives away.

#include "core/math/kernels/distances.h"
#include "core/math/neighbors.h"
#include "core/math/parallel.h"

namespace learnd {
namespace {

using kernels::kPanel;

class QuantisedPoints {
 public:
  // Points lie in panels of `panel`, which for 1 is row after row.
  QuantisedPoints(const Points& points, size_t panel, bool parallel)
      : pair_count_((points.width() + 1) / 2),
        padded_((points.rows() + panel - 1) / panel * panel),
        pairs_(padded_ * pair_count_),
        units_(padded_),
        squared_lengths_(padded_, INFINITY) {
    const auto fill = [&](size_t index) {
      const size_t first = index * panel;
      int32_t* pairs = pairs_.data() + first * pair_count_;
      if (first + panel > points.rows()) std::fill_n(pairs, panel * pair_count_, 0);
      for (size_t row = first; row < std::min(first + panel, points.rows()); ++row) {
        const Point point = points[row];
        squared_lengths_[row] = static_cast<float>(
            point.SquaredSparseLength() +
            kernels::Quantise(point.dense.data(), points.width(), pairs++, panel, units_[row]));
      }
    };
    if (parallel && pairs_.size() > 1 << 20) {
      ParallelFor(padded_ / panel, fill);
    } else {
      for (size_t index = 0; index < padded_ / panel; ++index) fill(index);
    }
  }

  size_t pair_count() const { return pair_count_; }
  size_t padded() const { return padded_; }
  kernels::Quantised From(size_t row) const {
    return {pairs_.data() + row * pair_count_, &units_[row], &squared_lengths_[row]};
  }

 private:
  size_t pair_count_;
  size_t padded_;
  BufferWriter<int32_t> pairs_;
  AlignedVector<float> units_;
  AlignedVector<float> squared_lengths_;
};

class NeighborScan final : public NeighborIndex {
 public:
  NeighborScan(const Points& points, double power, bool parallel)
      : NeighborIndex(points, power), quantised_(points, kPanel, parallel), columns_(points) {
    for (size_t row = 0; row < points.rows(); ++row) {
      most_entries_ = std::max(most_entries_, points[row].indices.size());
    }
  }

  void Search(const Points& queries, size_t first_row, uint64_t first_id,
              std::span<NeighborList> lists) const override {
    // Both blocks stay in cache; but sparse products come for all points at once.
    const size_t fitting = (1 << 16) / (quantised_.pair_count() + 1) / 6 * 6;
    const size_t query_block = columns_.empty() ? std::clamp<size_t>(fitting, 6, 132) : 6;
    for (size_t begin = 0; begin < queries.rows(); begin += query_block) {
      const size_t end = std::min(begin + query_block, queries.rows());
      SearchBlock(queries.Slice(begin, end), first_row, first_id, lists.subspan(begin));
    }
  }

  size_t Work() const override {
    return points().rows() * (points().width() + 8) * (power() == 2 ? 1 : 8) +
           points().sparse_entries();
  }
  size_t MemoryBytes() const override {
    return points().MemoryBytes() + columns_.MemoryBytes() +
           quantised_.padded() * (4 * quantised_.pair_count() + 8);
  }

 private:
  // No point at a greater squared Euclidean distance from `query` can enter `list`.
  float SquaredLimit(const Point& query, const NeighborList& list) const {
    double limit = list.limit();
    if (power() != 2) {
      const size_t coordinates = query.dense.size() + query.indices.size() + most_entries_;
      limit = std::pow(limit, 2 / power()) *
              (power() > 2 ? std::pow(coordinates + 1, 1 - 2 / power()) : 1);
    }
    constexpr double kUnderflow = 1e-26;
    return static_cast<float>(std::min(limit * (1 + 1e-6) + kUnderflow, 3e38));
  }

  void SearchBlock(const Points& queries, size_t first_row, uint64_t first_id,
                   std::span<NeighborList> lists) const {
    const size_t rows = queries.rows();
    const QuantisedPoints quantised(queries, 1, /*parallel=*/false);
    const double root = std::sqrt(points().width()) / kernels::kQuanta;
    const auto share =
        static_cast<float>(1 - 1.02 * root - 2.5e-7 * static_cast<double>(most_entries_ + 8));
    const size_t block = columns_.empty() ? (rows > 16 ? 2 : 16) * kPanel : quantised_.padded();
    const BufferWriter<float> memory(rows * block);
    std::vector<float> limits(rows);
    for (size_t q = 0; q < rows; ++q) limits[q] = SquaredLimit(queries[q], lists[q]);

    for (size_t begin = 0; begin < points().rows(); begin += block) {
      const size_t count = std::min(block, quantised_.padded() - begin);
      kernels::BoundSquaredDistances(quantised.From(0), rows, quantised_.From(begin), count,
                                     quantised_.pair_count(), share, memory.data());
      for (size_t q = 0; q < rows; ++q) {
        float* bounds = memory.data() + q * count;
        if (!columns_.empty()) columns_.AddDots(queries[q], -2, bounds);
        for (size_t i = std::max(first_row, begin) - begin;
             (i = kernels::FindAtMost(bounds, i, count, limits[q])) < count; ++i) {
          const Neighbor found = {SumOfPowers(queries[q], points()[begin + i], power()),
                                  first_id + begin + i};
          if (!lists[q].Admits(found)) continue;
          lists[q].Offer(found);
          limits[q] = SquaredLimit(queries[q], lists[q]);
        }
      }
    }
  }

  const QuantisedPoints quantised_;
  const SparseColumns columns_;
  size_t most_entries_ = 0;
};

}  // namespace

std::unique_ptr<NeighborIndex> BuildNeighborScan(Points points, double power, bool parallel) {
  return std::make_unique<NeighborScan>(points, power, parallel);
}

}  // namespace learnd
