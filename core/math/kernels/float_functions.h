#pragma once

#include "core/math/kernels/lanes.h"

// Only for the kernels' own sources.

namespace learnd::kernels {

// exp(x) to about 2e-7 of itself, with x taken to be from -60 to 60 so that no product of a few
// results is denormal. NaN stays NaN. Unlike glibc's it is inlined, and is the same in every lane.
inline FloatVector Exp(FloatVector x) {
  x = x < -60.0F ? FloatVector{} - 60.0F : x;
  x = x > 60.0F ? FloatVector{} + 60.0F : x;
  constexpr float kRounder = 0x1.8p23F;  // Adding it leaves a whole number in the lowest bits.
  const FloatVector rounded = x * 1.44269504F + kRounder;
  const FloatVector twos = rounded - kRounder;
  const FloatVector rest = x - twos * 0.693359375F + twos * 2.12194440e-4F;  // x - twos log(2).
  FloatVector sum = rest * (1.0F / 720) + 1.0F / 120;
  for (const float coefficient : {1.0F / 24, 1.0F / 6, 0.5F, 1.0F, 1.0F}) {
    sum = sum * rest + coefficient;
  }
  return sum *
         reinterpret_cast<FloatVector>(((reinterpret_cast<IntVector>(rounded) + 127) & 255) << 23);
}

inline IntVector LaneNumbers() {
  IntVector numbers = {};
  for (size_t i = 0; i < kLanes; ++i) numbers[i] = static_cast<int32_t>(i);
  return numbers;
}

}  // namespace learnd::kernels
