#pragma once

#include <cmath>
#include <cstddef>
#include <cstdint>

#include "core/math/kernels/export.h"

namespace learnd::kernels {

// Points lie in panels of this many: [panel][coordinate][point].
inline constexpr size_t kPanel = 64;

inline constexpr size_t PadToPanels(size_t points) {
  return (points + kPanel - 1) / kPanel * kPanel;
}

// |difference|^power.
inline double PowerOf(double difference, double power) {
  if (power == 2) return difference * difference;
  return power == 1 ? std::abs(difference) : std::pow(std::abs(difference), power);
}

// The sum of PowerOf(a[i] - b[i]), in 64 bits.
LEARND_KERNEL double SumOfPowers(const float* a, const float* b, size_t size, double power);

// A row rounded to 16-bit multiples of a unit that is 1/kQuanta of its length, two to an integer.
// So the dot product of two rows fits in 32 bits.
inline constexpr float kQuanta = 32000;

struct Quantised {
  const int32_t* pairs;
  const float* units;
  const float* squared_lengths;
};

// Writes (size + 1) / 2 pairs, `step` apart, and returns the row's squared length.
LEARND_KERNEL double Quantise(const float* row, size_t size, int32_t* pairs, size_t step,
                              float& unit);

// bounds[q * count + p] = share (|query q|^2 + |point p|^2) - 2 query q . point p, for queries in
// rows and a whole number of panels of points.
LEARND_KERNEL void BoundSquaredDistances(Quantised queries, size_t rows, Quantised points,
                                         size_t count, size_t pairs, float share, float* bounds);

// The first index from `begin` whose value is at most `limit`, or else `end`, which is a multiple
// of kPanel.
LEARND_KERNEL size_t FindAtMost(const float* values, size_t begin, size_t end, float limit);

}  // namespace learnd::kernels
