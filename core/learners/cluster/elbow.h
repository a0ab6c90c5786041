#pragma once

#include <cstddef>
#include <span>

namespace learnd {

// The index of the value that lies furthest below the line from the first of `curve` to the last.
inline size_t FindElbow(std::span<const double> curve) {
  size_t elbow = 0;
  double deepest = 0;
  for (size_t i = 1; i + 1 < curve.size(); ++i) {
    const double depth =
        curve.front() + (curve.back() - curve.front()) * i / (curve.size() - 1) - curve[i];
    if (depth <= deepest) continue;
    deepest = depth;
    elbow = i;
  }
  return elbow;
}

}  // namespace learnd
