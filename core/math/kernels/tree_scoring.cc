#include "core/math/kernels/tree_scoring.h"

#include <algorithm>
#include <cmath>

#include "core/math/kernels/lanes.h"

namespace learnd::kernels {
namespace {

// Binary searches for `Rows` values side by side.
template <size_t Rows>
void SearchInHalves(std::span<const double> cuts, bool exact, const double* values, uint8_t* bins) {
  std::array<size_t, Rows> low{};
  for (size_t size = cuts.size(); size > 1; size -= size / 2) {
#pragma GCC unroll 8
    for (size_t r = 0; r < Rows; ++r) {
      low[r] += size / 2 & -static_cast<size_t>(cuts[low[r] + size / 2] <= values[r]);
    }
  }
#pragma GCC unroll 8
  for (size_t r = 0; r < Rows; ++r) {
    const double cut = cuts[low[r]];
    const size_t bin =
        exact ? 1 + (cut == values[r]) * (low[r] + 1) : 1 + low[r] + (cut < values[r]);
    bins[r] = bin * !std::isnan(values[r]);
  }
}

// Finds a value's group of 16 cuts, and then its place in the group, with one comparison each.
void SearchInSixteens(std::span<const double> cuts, bool exact, const double* values, size_t rows,
                      uint8_t* bins) {
  // NaN is neither below nor equal to anything. One stands before the first cut too.
  alignas(64) std::array<double, 8 + 256> room;
  room.fill(NAN);
  double* padded = &room[8];
  std::ranges::copy(cuts, padded);
  alignas(64) std::array<double, 16> lasts;
  for (size_t group = 0; group < lasts.size(); ++group) lasts[group] = padded[16 * group + 15];
  const auto search = [&](const auto& first_of_group) {
    for (size_t row = 0; row < rows; ++row) {
      const double value = values[row];
      const size_t first = first_of_group(value);
      const size_t up_to = first + CountUpTo(padded + first, value);
      // The last of those cuts is not above the value, so this is equality.
      const size_t equal = *(padded + up_to - 1) >= value;
      bins[row] = exact ? 1 + (up_to & -equal) : 1 + up_to - equal;
    }
  };
  if (cuts.size() <= 16) {
    search([](double /*value*/) { return 0; });
  } else {
    search([&](double value) { return 16 * CountUpTo(lasts.data(), value); });
  }
  for (size_t row = 0; row < rows; ++row)
    bins[row] = std::isnan(values[row]) ? kMissingBin : bins[row];
}

using Walkers = std::array<uint16_t, 1024>;

template <bool HasSets>
void WalkSome(const BinSplit* splits, const BinSet* sets, BinColumns bins, const uint32_t* rows,
              uint32_t* places, uint16_t* walking, size_t count) {
  Walkers spare;
  for (uint16_t* still_walking = spare.data(); count > 0;) {
    size_t kept = 0;
    for (size_t k = 0; k < count; ++k) {
      const size_t i = walking[k];
      const BinSplit& split = splits[places[i]];
      const uint8_t bin = bins.column(split.column)[rows[i]];
      bool right = IsAbove(split.rule, bin);
      if constexpr (HasSets) {
        const bool by_set = split.rule >= kSetRule;
        right = (right & !by_set) | (sets[(split.rule - kSetRule) * by_set].Has(bin) & by_set);
      }
      const uint32_t next = places[i] = split.next[right];
      still_walking[kept] = i;
      kept += next < kLeaf;
    }
    std::swap(walking, still_walking);
    count = kept;
  }
}

}  // namespace

void FindBins(std::span<const double> cuts, bool exact, const double* values, size_t rows,
              uint8_t* bins) {
  if (kVectorBytes > 16 && rows >= 32) return SearchInSixteens(cuts, exact, values, rows, bins);
  constexpr size_t kTogether = 8;
  size_t row = 0;
  for (; row + kTogether <= rows; row += kTogether) {
    SearchInHalves<kTogether>(cuts, exact, values + row, bins + row);
  }
  for (; row < rows; ++row) SearchInHalves<1>(cuts, exact, values + row, bins + row);
}

void Walk(const BinSplit* splits, std::span<const BinSet> sets, BinColumns bins,
          const uint32_t* rows, std::span<uint32_t> places) {
  Walkers walking;
  for (size_t begin = 0; begin < places.size(); begin += walking.size()) {
    size_t count = 0;
    for (size_t i = 0; i < std::min(walking.size(), places.size() - begin); ++i) {
      walking[count] = i;
      count += places[begin + i] < kLeaf;
    }
    (sets.empty() ? WalkSome<false> : WalkSome<true>)(splits, sets.data(), bins, rows + begin,
                                                      &places[begin], walking.data(), count);
  }
}

void Sweep(std::span<const SweepStep> steps, const BinSet* sets, BinColumns bins, uint8_t* marks) {
  constexpr size_t kVectors = std::min<size_t>(kSweepRows / kVectorBytes, 8);
  for (size_t first = 0; first < kSweepRows; first += kVectors * kVectorBytes) {
    std::array<UnsignedByteVector, kVectors> held{};
    for (const SweepStep& step : steps) {
      const uint8_t* column = bins.column(step.column) + first;
      const auto move = [&](const auto& goes_right) {
#pragma GCC unroll 8
        for (size_t v = 0; v < kVectors; ++v) {
          const auto right = goes_right(Load<UnsignedByteVector>(column + v * kVectorBytes));
          held[v] = (held[v] == step.from) & right ? step.to : held[v];
        }
      };
      if (step.rule >= kSetRule) {
        const BinSet& set = sets[step.rule - kSetRule];
        move([&](UnsignedByteVector bin) { return Members(set.bits.data(), bin) != 0; });
      } else {
        move([rule = step.rule](UnsignedByteVector bin) { return AreAbove(rule, bin); });
      }
    }
#pragma GCC unroll 8
    for (size_t v = 0; v < kVectors; ++v) Store(held[v], marks + first + v * kVectorBytes);
  }
}

template <class T>
void AddByMark(const uint8_t* marks, std::span<const T> values, T* sums) {
#ifdef __AVX512F__
  if constexpr (sizeof(T) == sizeof(float)) {
    if (values.size() <= 64) {
      const uint64_t present = ~uint64_t{0} >> (64 - values.size());
      const auto part = [&](size_t first) {
        return _mm512_maskz_loadu_ps(present >> first, values.data() + first);
      };
      const __m512 a = part(0), b = part(16), c = part(32), d = part(48);
      for (size_t row = 0; row < kSweepRows; row += kLanes) {
        const __m512i mark = _mm512_maskz_cvtepu8_epi32(0xFFFF, Load<__m128i>(marks + row));
        const FloatVector value = reinterpret_cast<IntVector>(mark) < 32
                                      ? _mm512_permutex2var_ps(a, mark, b)
                                      : _mm512_permutex2var_ps(c, mark, d);
        Store(Load<FloatVector>(sums + row) + value, sums + row);
      }
      return;
    }
  }
#endif
#pragma GCC unroll 8
  for (size_t row = 0; row < kSweepRows; ++row) sums[row] += values[marks[row]];
}
template void AddByMark(const uint8_t*, std::span<const float>, float*);
template void AddByMark(const uint8_t*, std::span<const double>, double*);

}  // namespace learnd::kernels
