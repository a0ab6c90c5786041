#include "core/math/kernels/tree_scoring.h"

#include <algorithm>
#include <cmath>

#include "core/math/kernels/lanes.h"

namespace learnd::kernels {
namespace {

// Binary searches for `Rows` values side by side.
template <size_t Rows>
void FindSomeBins(std::span<const double> cuts, bool exact, const double* values, uint8_t* bins) {
  std::array<const double*, Rows> low;
  low.fill(cuts.data());
  for (size_t size = cuts.size(); size > 1; size -= size / 2) {
#pragma GCC unroll 8
    for (size_t r = 0; r < Rows; ++r) low[r] += (low[r][size / 2] <= values[r]) * (size / 2);
  }
#pragma GCC unroll 8
  for (size_t r = 0; r < Rows; ++r) {
    const size_t index = low[r] - cuts.data();
    const size_t bin =
        exact ? 1 + (*low[r] == values[r]) * (index + 1) : 1 + index + (*low[r] < values[r]);
    bins[r] = bin * !std::isnan(values[r]);
  }
}

template <bool HasSets>
void WalkSome(const BinSplit* splits, const BinSet* sets, BinColumns bins, const uint32_t* rows,
              uint32_t* places, uint16_t* walking, size_t count) {
  while (count > 0) {
    for (size_t k = 0; k < count; ++k) {
      const size_t i = walking[k];
      const BinSplit& split = splits[places[i]];
      const uint8_t bin = bins.column(split.column)[rows[i]];
      bool right = IsAbove(split.rule, bin);
      if constexpr (HasSets) {
        const bool by_set = split.rule >= kSetRule;
        right = (right & !by_set) | (sets[(split.rule - kSetRule) * by_set].Has(bin) & by_set);
      }
      places[i] = split.next[right];
    }
    size_t kept = 0;
    for (size_t k = 0; k < count; ++k) {
      const uint16_t i = walking[k];
      walking[kept] = i;
      kept += places[i] < kLeaf;
    }
    count = kept;
  }
}

// Not 0 in the lanes whose bin is in `set`.
UnsignedByteVector Members(const BinSet& set, UnsignedByteVector bins) {
  static constexpr std::array<uint8_t, 16> kBits = {1, 2, 4, 8, 16, 32, 64, 128};
  const UnsignedByteVector index = (bins >> 3) & 15;
  const UnsignedByteVector bytes = reinterpret_cast<ByteVector>(bins) < 0
                                       ? LookUp(set.bits.data() + 16, index)
                                       : LookUp(set.bits.data(), index);
  return bytes & LookUp(kBits.data(), bins & 7);
}

}  // namespace

void FindBins(std::span<const double> cuts, bool exact, const double* values, size_t rows,
              uint8_t* bins) {
  constexpr size_t kTogether = 8;
  size_t row = 0;
  for (; row + kTogether <= rows; row += kTogether) {
    FindSomeBins<kTogether>(cuts, exact, values + row, bins + row);
  }
  for (; row < rows; ++row) FindSomeBins<1>(cuts, exact, values + row, bins + row);
}

void Walk(const BinSplit* splits, std::span<const BinSet> sets, BinColumns bins,
          const uint32_t* rows, std::span<uint32_t> places) {
  std::array<uint16_t, 1024> walking;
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
        move([&](UnsignedByteVector bin) { return Members(set, bin) != 0; });
      } else {
        // IsAbove, moved by 128 because only signed bytes can be compared at every level.
        const auto shift = static_cast<uint8_t>((step.rule >> 8) + 128);
        const auto limit = static_cast<int8_t>(step.rule + 128);
        move([&](UnsignedByteVector bin) {
          return reinterpret_cast<ByteVector>(bin - shift) > limit;
        });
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
