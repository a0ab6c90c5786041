#pragma once

#include "core/math/points.h"

namespace learnd {

// Means of points. A centre has the dense coordinates and then every sparse one.
class Centres {
 public:
  Centres(size_t width, size_t sparse_width) : width_(width), length_(width + sparse_width) {}

  size_t size() const { return sparse_squares_.size(); }
  size_t length() const { return length_; }
  std::span<const double> operator[](size_t index) const {
    return {values_.data() + index * length_, length_};
  }
  const std::vector<double>& values() const { return values_; }

  // Replaces a centre, or with the index size(), adds one.
  void Set(size_t index, std::span<const double> centre);
  // Moves a centre by the share `step` of the way to `point`. The index size() adds one at 0 first.
  void Move(size_t index, const Point& point, double step);
  double SquaredDistance(const Point& point, size_t index) const;
  // The first of the nearest, and its squared distance.
  std::pair<size_t, double> Nearest(const Point& point) const;

 private:
  void Grow(size_t index);
  void Derive(size_t index);

  size_t width_;
  size_t length_;
  std::vector<double> values_;
  std::vector<float> narrow_;  // The dense coordinates.
  std::vector<double> sparse_squares_;
};

struct Partition {
  Centres centres;
  std::vector<int32_t> clusters;  // By point.
  std::vector<double> sizes;
  double inertia = 0;  // The sum of the points' squared distances to their centres.
  size_t iterations = 0;
};

struct LloydSettings {
  size_t k = 1;
  size_t max_iterations = 300;
  double tolerance =
      1e-4;  // For the centres' squared moves in a round, over a coordinate's mean variance.
  uint64_t seed = 0;
};

// Minimises the inertia by Lloyd's algorithm, from centres that greedy k-means++ picks among a
// sample of the points. With fewer than k distinct points there are fewer centres.
absl::StatusOr<Partition> RunLloyd(const Points& points, size_t sparse_width,
                                   const LloydSettings& settings, const FitContext& context);

}  // namespace learnd
