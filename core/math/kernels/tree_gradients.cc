#include "core/math/kernels/tree_gradients.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>

#if defined(__AVX2__) && !defined(__clang__)
// glibc has a vector form of this, but declares it only under -ffast-math.
extern "C" __attribute__((simd("notinbranch"))) float expf(float) noexcept;
#endif

#include "core/math/kernels/lanes.h"

namespace learnd::kernels {
namespace {

// Keeps probabilities, and their squares, clear of slow denormal numbers.
constexpr float kLeastExponent = -30;

float Decay(float exponent) { return expf(exponent < kLeastExponent ? kLeastExponent : exponent); }

struct Slopes {
  float gradient;
  float hessian;
};

template <class Terms>
GradientSizes SetOutput(const BoostingRows& rows, size_t output, size_t begin, size_t end,
                        const Terms& terms) {
  float* gradients = rows.gradients + output * rows.stride;
  float* hessians = rows.hessians + output * rows.stride;
  const auto set = [&](const auto& weight) {
    float sizes = 0;
    float squares = 0;
    float curvature = 0;
#pragma omp simd reduction(+ : sizes, squares, curvature)
    for (size_t r = begin; r < end; ++r) {
      const auto [gradient, hessian] = terms(r);
      gradients[r] = weight(r) * gradient;
      hessians[r] = weight(r) * hessian;
      sizes += std::abs(weight(r) * gradient);
      squares += weight(r) * gradient * gradient;
      curvature += weight(r) * hessian;
    }
    return GradientSizes{sizes, squares, curvature};
  };
  const float* weights = rows.weights;
  return weights ? set([=](size_t r) { return weights[r]; }) : set([](size_t) { return 1.0F; });
}

void FindSoftmaxGradients(const BoostingRows& rows, size_t begin, size_t end,
                          GradientSizes* sizes) {
  constexpr size_t kRows = 256;
  const auto classes = static_cast<float>(rows.outputs);
  // The classes' trees all step at once, so each must step less than Newton's method says.
  const float damping = classes / (classes - 1);
  const float* targets = rows.targets;
  std::fill_n(sizes, rows.outputs, GradientSizes());
  for (size_t first = begin; first < end; first += kRows) {
    const size_t count = std::min(kRows, end - first);
    std::array<float, kRows> largest;
    std::array<float, kRows> sums{};
    largest.fill(-INFINITY);
    for (size_t k = 0; k < rows.outputs; ++k) {
      const float* scores = rows.scores + k * rows.stride + first;
      for (size_t r = 0; r < count; ++r) largest[r] = std::max(largest[r], scores[r]);
    }
    for (size_t k = 0; k < rows.outputs; ++k) {
      const float* scores = rows.scores + k * rows.stride + first;
      float* odds = rows.gradients + k * rows.stride + first;
#pragma omp simd
      for (size_t r = 0; r < count; ++r) sums[r] += odds[r] = Decay(scores[r] - largest[r]);
    }
    for (size_t k = 0; k < rows.outputs; ++k) {
      const float* odds = rows.gradients + k * rows.stride;
      const auto own = static_cast<float>(k);
      sizes[k] += SetOutput(rows, k, first, first + count, [&](size_t r) {
        const float p = odds[r] / sums[r - first];
        return Slopes{p - (targets[r] == own ? 1.0F : 0.0F), damping * p * (1 - p)};
      });
    }
  }
}

// The finaliser of MurmurHash3.
uint32_t Scramble(uint32_t row, uint32_t seed) {
  uint32_t bits = row * 0x9E3779B9U + seed;
  bits = (bits ^ bits >> 16) * 0x85EBCA6BU;
  bits = (bits ^ bits >> 13) * 0xC2B2AE35U;
  return bits ^ bits >> 16;
}

int32_t RoundAtRandom(float value, uint32_t sixteen_bits) {
  const auto whole = static_cast<int32_t>(value);
  const float rest = value - static_cast<float>(whole);
  const float chance = static_cast<float>(static_cast<int32_t>(sixteen_bits)) * 0x1p-16F;
  return whole + (rest > chance ? 1 : 0) - (-rest > chance ? 1 : 0);
}

template <size_t Columns>
void AddColumns(Panel panel, std::span<const uint32_t> rows, const GradientPair* pairs,
                GradientPair* histograms) {
  constexpr size_t kAhead = 24;
  for (size_t i = 0; i < rows.size(); ++i) {
    const size_t later = rows[std::min(i + kAhead, rows.size() - 1)];
    __builtin_prefetch(panel.bins + later * panel.stride);
    __builtin_prefetch(pairs + later);
    const uint8_t* bins = panel.bins + rows[i] * panel.stride;
    const GradientPair pair = pairs[rows[i]];
    // Loads are what the processor runs out of, so one fetches four bins.
#pragma GCC unroll 4
    for (size_t first = 0; first < Columns; first += 4) {
      const size_t count = std::min<size_t>(4, Columns - first);
      uint32_t four = 0;
      std::memcpy(&four, bins + first, count);
#pragma GCC unroll 4
      for (size_t c = 0; c < count; ++c) {
        histograms[(first + c) * kHistogramStride + (four >> 8 * c & 255)] += pair;
      }
    }
  }
}

template <size_t... Index>
constexpr auto AddersOfEachWidth(std::index_sequence<Index...> /*widths*/) {
  return std::array{AddColumns<Index + 1>...};
}

template <bool HasL1>
GradientCut Scan(const GradientPair* histogram, size_t bins, GradientPair start, GradientPair total,
                 Penalties penalties) {
  constexpr auto kLast = [](size_t /*lane*/) { return kLanes - 1; };
  const auto square = [&](IntVector gradient) {
    FloatVector size = ToFloats(gradient);
    if constexpr (HasL1) {
      size = (size < 0 ? -size : size) - penalties.l1;
      size = size > 0 ? size : 0;
    }
    return size * size;
  };
  std::array<int32_t, 256> gradients;
  std::array<int32_t, 256> hessians;
  IntVector gradient_before = IntVector{} + GradientOf(start);
  IntVector hessian_before = IntVector{} + HessianOf(start);
  IntVector bin = RunningSums(IntVector{} + 1) - 1;
  FloatVector best = FloatVector{} - 1;
  IntVector best_bin{};
  for (size_t first = 0; first < bins; first += kLanes, bin += static_cast<int32_t>(kLanes)) {
    const auto low = Load<IntVector>(histogram + first);
    const auto high = Load<IntVector>(histogram + first + kLanes / 2);
    const IntVector own_gradient = RunningSums(OddLanes(low, high));
    const IntVector own_hessian = RunningSums(EvenLanes(low, high));
    const IntVector gradient = gradient_before + own_gradient;
    const IntVector hessian = hessian_before + own_hessian;
    gradient_before += Shuffle<kLast>(own_gradient, own_gradient, LaneIndices());
    hessian_before += Shuffle<kLast>(own_hessian, own_hessian, LaneIndices());
    Store(gradient, &gradients[first]);
    Store(hessian, &hessians[first]);

    const IntVector other = HessianOf(total) - hessian;
    const FloatVector left = ToFloats(hessian) + penalties.l2;
    const FloatVector right = ToFloats(other) + penalties.l2;
    const FloatVector score =
        (square(gradient) * right + square(GradientOf(total) - gradient) * left) / (left * right);
    const auto better =
        ((hessian < other ? hessian : other) >= penalties.least_hessian) & (score > best);
    best = better ? score : best;
    best_bin = better ? bin : best_bin;
  }
  const FloatVector top = Fold(best, [](FloatVector a, FloatVector b) { return a > b ? a : b; });
  if (top[0] < 0) return {};
  const uint32_t cut =
      Fold(best == top ? best_bin : 255, [](IntVector a, IntVector b) { return a < b ? a : b; })[0];
  return {top[0], cut, (GradientPair{gradients[cut]} << 32) + hessians[cut]};
}

}  // namespace

[[gnu::flatten]] void FindGradients(const BoostingRows& rows, size_t begin, size_t end,
                                    GradientSizes* sizes) {
  const float* scores = rows.scores;
  const float* targets = rows.targets;
  const float quantile = rows.quantile;
  const auto set = [&](const auto& terms) { *sizes = SetOutput(rows, 0, begin, end, terms); };
  switch (rows.loss) {
    case BoostingLoss::kSquared:
      return set([=](size_t r) { return Slopes{scores[r] - targets[r], 1}; });
    case BoostingLoss::kQuantile:
      return set([=](size_t r) {
        const float error = scores[r] - targets[r];
        return Slopes{(error > 0 ? 1 - quantile : 0) - (error < 0 ? quantile : 0), 1};
      });
    case BoostingLoss::kLogistic:
      return set([=](size_t r) {
        const float tail = Decay(-std::abs(scores[r]));
        const float likelier = 1 / (1 + tail);
        return Slopes{(scores[r] >= 0 ? likelier : tail * likelier) - targets[r],
                      tail * likelier * likelier};
      });
    case BoostingLoss::kSoftmax:
      return FindSoftmaxGradients(rows, begin, end, sizes);
  }
}

void PackGradients(const float* gradients, const float* hessians, size_t begin, size_t end,
                   float gradient_scale, float hessian_scale, uint32_t seed, GradientPair* pairs) {
#pragma omp simd
  for (size_t r = begin; r < end; ++r) {
    const uint32_t noise = Scramble(r, seed);
    const int32_t hessian = RoundAtRandom(hessians[r] * hessian_scale, noise & 0xFFFF);
    pairs[r] = (GradientPair{RoundAtRandom(gradients[r] * gradient_scale, noise >> 16)} << 32) +
               (hessian > 1 ? hessian : 1);
  }
}

size_t SampleRows(size_t begin, size_t end, const uint8_t* left_out, double fraction, uint32_t seed,
                  uint32_t* rows) {
  if (left_out == nullptr && fraction == 1) {
    for (size_t r = begin; r < end; ++r) rows[r - begin] = r;
    return end - begin;
  }
  const auto most = static_cast<uint32_t>(fraction * 0xFFFFFFFF);
  size_t written = 0;
  std::array<uint8_t, 256> chosen;
  for (size_t first = begin; first < end; first += chosen.size()) {
    const size_t count = std::min(chosen.size(), end - first);
    for (uint32_t i = 0; i < chosen.size(); ++i) chosen[i] = Scramble(first + i, seed) <= most;
    for (size_t i = 0; left_out != nullptr && i < count; ++i) chosen[i] &= left_out[first + i] == 0;
    for (size_t i = 0; i < count; ++i) {
      rows[written] = first + i;
      written += chosen[i];
    }
  }
  return written;
}

void AddToHistograms(Panel panel, std::span<const uint32_t> rows, const GradientPair* pairs,
                     GradientPair* histograms) {
  // The histograms of so many columns fit the first cache, and the bins of so many rows the second.
  constexpr size_t kColumns = 16;
  constexpr size_t kRows = 2048;
  static constexpr auto kAdders = AddersOfEachWidth(std::make_index_sequence<kColumns>());
  for (size_t begin = 0; begin < rows.size(); begin += kRows) {
    const std::span<const uint32_t> some =
        rows.subspan(begin, std::min(kRows, rows.size() - begin));
    for (size_t first = 0; first < panel.columns; first += kColumns) {
      const Panel part = {panel.bins + first, std::min(kColumns, panel.columns - first),
                          panel.stride};
      kAdders[part.columns - 1](part, some, pairs, histograms + first * kHistogramStride);
    }
  }
}

void AddBins(const GradientPair* part, size_t bins, bool subtract, GradientPair* sum) {
#pragma omp simd
  for (size_t i = 0; i < bins; ++i) sum[i] += subtract ? -part[i] : part[i];
}

GradientCut BestGradientCut(const GradientPair* histogram, size_t bins, GradientPair start,
                            GradientPair total, Penalties penalties) {
  return (penalties.l1 > 0 ? Scan<true> : Scan<false>)(histogram, bins, start, total, penalties);
}

// Counts the smaller keys for each, which for so few is quicker than any sort that branches.
void SortBins(std::span<uint8_t> bins, const float* keys) {
  std::array<int32_t, 256> distinct;
  std::array<uint8_t, 256> unsorted;
  std::ranges::copy(bins, unsorted.begin());
  distinct.fill(0);
  for (size_t i = 0; i < bins.size(); ++i) {
    const auto bits = std::bit_cast<int32_t>(keys[i]);
    distinct[i] = ((bits < 0 ? bits ^ 0x7FFFFFFF : bits) & ~0xFF) | static_cast<int32_t>(i);
  }
  for (size_t first = 0; first < bins.size(); first += kLanes) {
    const auto own = Load<IntVector>(&distinct[first]);
    IntVector ranks{};
    for (size_t i = 0; i < bins.size(); ++i) ranks = own > distinct[i] ? ranks + 1 : ranks;
    for (size_t i = first; i < std::min(first + kLanes, bins.size()); ++i) {
      bins[ranks[i - first]] = unsorted[i];
    }
  }
}

}  // namespace learnd::kernels
