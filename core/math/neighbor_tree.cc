// A k-d tree: each node halves its points along the longest side of their bounding box.

#include <bit>
#include <numeric>

#include "core/math/kernels/distances.h"
#include "core/math/neighbors.h"
#include "core/math/parallel.h"

namespace learnd {
namespace {

constexpr size_t kLeafPoints = 24;
// Sums that differ only in their rounding are within this factor.
constexpr double kRounding = 1 - 1e-13;

class NeighborTree final : public NeighborIndex {
 public:
  NeighborTree(const Points& points, double power, bool parallel)
      : NeighborIndex(points, power),
        width_(points.width()),
        leaves_(std::bit_ceil(points.rows() / kLeafPoints + 1)),
        rows_(points.rows()),
        ordered_(points.dense().begin(), points.dense().end()),
        boxes_(2 * leaves_ * 2 * width_),
        lowest_rows_(2 * leaves_) {
    std::iota(rows_.begin(), rows_.end(), 0);
    if (!rows_.empty()) Split(1, 0, rows_.size(), parallel);
  }

  void Search(const Points& queries, size_t first_row, uint64_t first_id,
              std::span<NeighborList> lists) const override {
    for (size_t q = 0; q < queries.rows() && !rows_.empty(); ++q) {
      const Query query = {queries[q], first_row, first_id, lists[q]};
      if (power() == 2) {
        Visit(query, 1, 0, rows_.size(), [](double gap) { return gap * gap; });
      } else {
        Visit(query, 1, 0, rows_.size(),
              [&](double gap) { return kernels::PowerOf(gap, power()); });
      }
    }
  }

  size_t Work() const override { return 4096 * width_ * width_; }
  size_t MemoryBytes() const override {
    return points().MemoryBytes() +
           4 * (rows_.size() + ordered_.size() + boxes_.size() + lowest_rows_.size());
  }

 private:
  struct Query {
    Point point;
    size_t first_row;
    uint64_t first_id;
    NeighborList& list;
  };

  // The children of node n are 2n and 2n + 1. It has the points from `begin` up to `end`.
  void Split(size_t node, size_t begin, size_t end, bool parallel) {
    float* low = &boxes_[2 * node * width_];
    float* high = low + width_;
    size_t axis = 0;
    for (size_t j = 0; j < width_; ++j) {
      float least = INFINITY;
      float most = -INFINITY;
      for (size_t i = begin; i < end; ++i) {
        least = std::min(least, ordered_[i * width_ + j]);
        most = std::max(most, ordered_[i * width_ + j]);
      }
      low[j] = least;
      high[j] = most;
      if (most - least > high[axis] - low[axis]) axis = j;
    }
    lowest_rows_[node] = *std::min_element(rows_.begin() + begin, rows_.begin() + end);
    if (node >= leaves_) return;

    const size_t middle = std::midpoint(begin, end);
    Partition(axis, begin, middle, end);
    const auto split = [&](size_t side) {
      Split(2 * node + side, side == 0 ? begin : middle, side == 0 ? middle : end, parallel);
    };
    if (parallel && end - begin > 1 << 15) {
      ParallelFor(2, split);
    } else {
      split(0);
      split(1);
    }
  }

  void Partition(size_t axis, size_t begin, size_t middle, size_t end) {
    std::vector<std::pair<float, uint32_t>> keys(end - begin);
    for (size_t i = begin; i < end; ++i) keys[i - begin] = {ordered_[i * width_ + axis], i - begin};
    std::nth_element(keys.begin(), keys.begin() + (middle - begin), keys.end());
    const std::vector<uint32_t> rows(rows_.data() + begin, rows_.data() + end);
    const std::vector<float> values(ordered_.data() + begin * width_,
                                    ordered_.data() + end * width_);
    for (size_t i = begin; i < end; ++i) {
      const size_t from = keys[i - begin].second;
      rows_[i] = rows[from];
      for (size_t j = 0; j < width_; ++j) ordered_[i * width_ + j] = values[from * width_ + j];
    }
  }

  template <class Term>
  double ToBox(const Query& query, size_t node, Term term) const {
    const float* low = &boxes_[2 * node * width_];
    double sum = 0;
    for (size_t j = 0; j < width_; ++j) {
      const float value = query.point.dense[j];
      sum += term(double{value} - std::min(std::max(value, low[j]), low[width_ + j]));
    }
    return sum * kRounding;
  }

  template <class Term>
  void Visit(const Query& query, size_t node, size_t begin, size_t end, Term term) const {
    if (node >= leaves_) {
      for (size_t i = begin; i < end; ++i) {
        const float* dense = &ordered_[i * width_];
        double sum = 0;
        for (size_t j = 0; j < width_; ++j) sum += term(double{query.point.dense[j]} - dense[j]);
        if (sum * kRounding > query.list.limit() || rows_[i] < query.first_row) continue;
        query.list.Offer(
            {SumOfPowers(query.point, {{dense, width_}}, power()), query.first_id + rows_[i]});
      }
      return;
    }
    const size_t bounds[] = {begin, std::midpoint(begin, end), end};
    const double gaps[] = {ToBox(query, 2 * node, term), ToBox(query, 2 * node + 1, term)};
    const size_t nearer = gaps[1] < gaps[0] ? 1 : 0;
    for (const size_t side : {nearer, 1 - nearer}) {
      const size_t child = 2 * node + side;
      if (query.list.Admits({gaps[side], query.first_id + lowest_rows_[child]})) {
        Visit(query, child, bounds[side], bounds[side + 1], term);
      }
    }
  }

  const size_t width_;
  const size_t leaves_;
  std::vector<uint32_t> rows_;  // In the order of the leaves, as `ordered_` has their points.
  std::vector<float> ordered_;
  std::vector<float> boxes_;           // For each node, its lowest corner and its highest.
  std::vector<uint32_t> lowest_rows_;  // Spares a search among many equal points.
};

}  // namespace

std::unique_ptr<NeighborIndex> BuildNeighborTree(Points points, double power, bool parallel) {
  return std::make_unique<NeighborTree>(points, power, parallel);
}

}  // namespace learnd
