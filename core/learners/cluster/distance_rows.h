#pragma once

#include <optional>

#include "core/math/kernels/clusters.h"
#include "core/math/points.h"

namespace learnd {

// The distances from one point to all of a set, in 32 bits. Thread-safe.
class DistanceRows {
 public:
  explicit DistanceRows(const Points& points);

  // The length of a row, whose elements beyond the points are infinite.
  size_t padded() const { return kernels::PadColumns(rows_); }
  void Squared(const Point& from, float* row) const;
  void Plain(const Point& from, float* row) const {
    Squared(from, row);
    kernels::TakeRoots(row, padded());
  }

 private:
  size_t rows_;
  AlignedVector<float> columns_;
  SparseColumns sparse_;
  std::vector<float> sparse_squares_;
};

// How many points of `width` coordinates Silhouette can compare within about `work`
// multiplications.
size_t SilhouetteRows(size_t width, double work);

// The mean over the points of (b - a) / max(a, b), where a is a point's mean distance to the rest
// of its cluster and b that to the nearest other cluster. It is 0 for a point that is alone, and if
// there is only one cluster. Clusters are numbered from 0.
double Silhouette(const Points& points, std::span<const int32_t> clusters);

// `count` of `rows` rows at random, or all if there are no more, in rising order.
std::vector<uint32_t> SampleRows(size_t rows, size_t count, uint64_t seed);

}  // namespace learnd
