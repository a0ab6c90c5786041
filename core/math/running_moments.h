#pragma once

#include <span>
#include <vector>

#include "core/math/symmetric.h"
#include "core/model/state.h"

namespace learnd {

// The mean and covariance of a stream of vectors, by Welford's method. A NaN is left out of its
// own mean and variance, and counts as the mean in covariances.
class RunningMoments {
 public:
  // Unless `full`, it keeps only variances.
  explicit RunningMoments(bool full) : full_(full) {}

  // `x` is at least as long as all before it, whose further elements are taken to have been 0.
  void Add(std::span<const double> x, double weight);
  // Adds all that `other`, which is no narrower or else empty, has had.
  void Merge(const RunningMoments& other);

  size_t width() const { return means_.size(); }
  double weight() const { return weight_; }
  std::span<const double> means() const { return means_; }
  double Variance(size_t i) const;
  // Needs `full`.
  Symmetric Covariance() const;

  void Save(StateWriter state) const;
  absl::Status Load(const StateReader& state, size_t most_width);
  size_t MemoryBytes() const { return sizeof(*this) + 8 * (3 * width() + products_.size()); }

 private:
  // Adds a point whose element i has the weight weight_of(i).
  template <class WeightOf>
  void AddPoint(std::span<const double> x, WeightOf weight_of);

  bool full_;
  double weight_ = 0;
  std::vector<double> weights_;  // By element.
  std::vector<double> means_;
  std::vector<double> products_;  // Of deviations: a packed triangle, or its diagonal.
  std::vector<double> scratch_;
};

}  // namespace learnd
