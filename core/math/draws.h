#pragma once

#include <algorithm>
#include <numeric>
#include <span>
#include <vector>

namespace learnd {

// The index at which the running total of `weights`, of which there is at least one, passes the
// share `uniform` of their sum.
inline size_t DrawIndex(std::span<const double> weights, double uniform) {
  double left = uniform * std::accumulate(weights.begin(), weights.end(), 0.0);
  size_t chosen = 0;
  for (size_t i = 0; i < weights.size() && left >= 0; ++i) {
    if (weights[i] > 0) chosen = i;
    left -= weights[i];
  }
  return chosen;
}

// DrawIndex in logarithmic time, for many draws from a long list.
class IndexDrawer {
 public:
  void Add(double weight) { totals_.push_back(weight + (totals_.empty() ? 0 : totals_.back())); }
  size_t Draw(double uniform) const {
    return std::upper_bound(totals_.begin(), totals_.end() - 1, uniform * totals_.back()) -
           totals_.begin();
  }

 private:
  std::vector<double> totals_;
};

}  // namespace learnd
