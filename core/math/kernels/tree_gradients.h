#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "core/math/kernels/export.h"

// The steps of boosting that touch every row or every bin.

namespace learnd::kernels {

enum class BoostingLoss : uint8_t { kSquared, kQuantile, kLogistic, kSoftmax };

// Each array has a value per row. Those of outputs have one such run for each, `stride` apart.
struct BoostingRows {
  BoostingLoss loss = BoostingLoss::kSquared;
  float quantile = 0;
  size_t outputs = 1;
  size_t stride = 0;
  const float* targets = nullptr;  // A value, or the number of a class.
  const float* weights = nullptr;  // Null means all 1.
  const float* scores = nullptr;   // Of outputs.
  float* gradients = nullptr;      // Of outputs.
  float* hessians = nullptr;       // Of outputs.
};

struct GradientSizes {
  double gradients = 0;  // The sum of their absolute values.
  double squares = 0;
  double hessians = 0;

  void operator+=(const GradientSizes& other) {
    gradients += other.gradients;
    squares += other.squares;
    hessians += other.hessians;
  }
};

// Sets the weighted gradients and Hessians of rows [begin, end), and `sizes` for each output.
LEARND_KERNEL void FindGradients(const BoostingRows& rows, size_t begin, size_t end,
                                 GradientSizes* sizes);

// A whole gradient times 2^32 plus a whole Hessian. One addition sums both, and exactly, so a sum
// does not depend on its order.
using GradientPair = int64_t;
constexpr int32_t GradientOf(GradientPair pair) { return static_cast<int32_t>(pair >> 32); }
constexpr int32_t HessianOf(GradientPair pair) { return static_cast<int32_t>(pair); }

// Scales rows [begin, end) and rounds them up or down at random, which leaves sums unbiased. No
// Hessian is rounded to 0.
LEARND_KERNEL void PackGradients(const float* gradients, const float* hessians, size_t begin,
                                 size_t end, float gradient_scale, float hessian_scale,
                                 uint32_t seed, GradientPair* pairs);

// Writes each row of [begin, end) with the chance `fraction`, unless its entry in `left_out`, which
// may be null, is set. Returns how many it wrote.
LEARND_KERNEL size_t SampleRows(size_t begin, size_t end, const uint8_t* left_out, double fraction,
                                uint32_t seed, uint32_t* rows);

inline constexpr size_t kPanelColumns = 32;
// Between the histograms of two columns. At 256, their first bins would compete for a few sets of
// the cache.
inline constexpr size_t kHistogramStride = 264;
// A histogram is read in whole groups of this many bins, and those past its last must be 0.
inline constexpr size_t kBinGroup = 16;

// The bins of up to kPanelColumns columns, row after row.
struct Panel {
  const uint8_t* bins = nullptr;
  size_t columns = 0;
  size_t stride = 0;
};

// Adds the pair of each of `rows` to its bin in the histogram of each column.
LEARND_KERNEL void AddToHistograms(Panel panel, std::span<const uint32_t> rows,
                                   const GradientPair* pairs, GradientPair* histograms);

// Adds `part` to `sum`, or takes it away.
LEARND_KERNEL void AddBins(const GradientPair* part, size_t bins, bool subtract, GradientPair* sum);

// In the units of the pairs.
struct Penalties {
  float l1 = 0;
  float l2 = 0;
  int32_t least_hessian = 1;  // Of each side.
};

struct GradientCut {
  float score = -1;  // Below 0 if no cut is allowed.
  uint32_t last_left = 0;
  GradientPair left = 0;
};

// The first cut with the largest sum over both sides of  max(|G| - l1, 0)^2 / (H + l2),  where the
// left side is `start` plus the bins up to the cut, and the right is the rest of `total`.
LEARND_KERNEL GradientCut BestGradientCut(const GradientPair* histogram, size_t bins,
                                          GradientPair start, GradientPair total,
                                          Penalties penalties);

// Sorts up to 256 `bins` by their `keys`, which are in the same order. Near ties keep their order.
LEARND_KERNEL void SortBins(std::span<uint8_t> bins, const float* keys);

}  // namespace learnd::kernels
