#include "core/learners/cluster/distance_rows.h"

#include <numeric>

#include "core/math/quick_random.h"

namespace learnd {

DistanceRows::DistanceRows(const Points& points)
    : rows_(points.rows()), columns_(padded() * points.width()), sparse_(points) {
  for (size_t first = 0; first < rows_; first += kernels::kColumnPadding) {
    const size_t end = std::min(rows_, first + kernels::kColumnPadding);
    for (size_t j = 0; j < points.width(); ++j) {
      for (size_t row = first; row < end; ++row)
        columns_[j * padded() + row] = points.dense()[row * points.width() + j];
    }
  }
  for (size_t row = 0; !sparse_.empty() && row < rows_; ++row) {
    sparse_squares_.push_back(static_cast<float>(points[row].SquaredSparseLength()));
  }
}

void DistanceRows::Squared(const Point& from, float* row) const {
  kernels::SquaredDistances(from.dense.data(), from.dense.size(), columns_.data(), padded(), row);
  std::fill(row + rows_, row + padded(), INFINITY);
  if (sparse_.empty()) return;
  sparse_.AddDots(from, -2, row);
  const auto own = static_cast<float>(from.SquaredSparseLength());
  for (size_t i = 0; i < rows_; ++i) row[i] = std::max(0.0F, row[i] + own + sparse_squares_[i]);
}

size_t SilhouetteRows(size_t width, double work) {
  return std::clamp<size_t>(static_cast<size_t>(std::sqrt(work / (width + 16.0))), 500, 10'000);
}

double Silhouette(const Points& points, std::span<const int32_t> clusters) {
  std::vector<uint32_t> order(points.rows());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, {}, [&](uint32_t row) { return clusters[row]; });
  std::vector<size_t> starts;
  for (size_t i = 0; i < order.size(); ++i) {
    if (i == 0 || clusters[order[i]] != clusters[order[i - 1]]) starts.push_back(i);
  }
  if (starts.size() < 2) return 0;
  starts.push_back(order.size());
  const Points sorted = points.Gather(order);
  const DistanceRows distances(sorted);
  std::vector<float> row(distances.padded());
  double total = 0;
  for (size_t i = 0; i < order.size(); ++i) {
    distances.Plain(sorted[i], row.data());
    double inside = 0;
    double outside = INFINITY;
    for (size_t k = 0; k + 1 < starts.size(); ++k) {
      const double sum = std::reduce(row.data() + starts[k], row.data() + starts[k + 1], 0.0);
      const auto size = static_cast<double>(starts[k + 1] - starts[k]);
      if (i < starts[k] || i >= starts[k + 1]) {
        outside = std::min(outside, sum / size);
      } else {
        inside = size > 1 ? sum / (size - 1) : -1;
      }
    }
    if (inside >= 0 && inside != outside) total += (outside - inside) / std::max(inside, outside);
  }
  return total / static_cast<double>(order.size());
}

std::vector<uint32_t> SampleRows(size_t rows, size_t count, uint64_t seed) {
  QuickRandom random(seed);
  std::vector<uint32_t> chosen;
  for (size_t row = 0; row < rows; ++row) {
    if (random.Uniform() * static_cast<double>(rows - row) <
        static_cast<double>(count - chosen.size()))
      chosen.push_back(row);
  }
  return chosen;
}

}  // namespace learnd
