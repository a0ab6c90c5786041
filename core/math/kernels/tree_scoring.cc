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

constexpr size_t kWalksAtOnce = 512;

// Walks, each with its index in the high half of a tag and its row in the low half.
struct Walks {
  using List = std::array<uint32_t, kWalksAtOnce + kLanes>;
  alignas(64) List tags;
  alignas(64) List places;
};

// Moves `count` walks, a multiple of kLanes, down one level. That is a long chain of loads, so each
// link has a loop of its own, in which many walks are under way at once.
void Step(const BinSplit* splits, std::span<const BinSet> sets, BinColumns bins, size_t count,
          Walks& walks) {
  static_assert(sizeof(BinSplit) == 4 * sizeof(int32_t));
  alignas(64) std::array<uint32_t, 4 * kWalksAtOnce> fields;
  alignas(64) std::array<uint8_t, kWalksAtOnce> found;
  alignas(64) std::array<uint8_t, kWalksAtOnce> by_set;
#pragma GCC unroll 8
  for (size_t i = 0; i < count; ++i) {
    const BinSplit& split = splits[walks.places[i]];
    std::memcpy(&fields[4 * i], &split, sizeof(split));
  }
#pragma GCC unroll 8
  for (size_t i = 0; i < count; ++i) found[i] = bins.column(fields[4 * i])[walks.tags[i] & 0xFFFF];
  using Bytes = int8_t __attribute__((vector_size(kLanes)));
  for (size_t i = 0; i < count; i += kLanes) {
    const auto part = [&](size_t index) {
      return Load<IntVector>(&fields[4 * i + index * kLanes]);
    };
    const IntVector odd_low = OddLanes(part(0), part(1));
    const IntVector odd_high = OddLanes(part(2), part(3));
    const IntVector rule = EvenLanes(odd_low, odd_high);
    const IntVector left = OddLanes(EvenLanes(part(0), part(1)), EvenLanes(part(2), part(3)));
    const auto bin = __builtin_convertvector(Load<Bytes>(&found[i]), IntVector);
    Store(((bin - (rule >> 8)) & 255) > (rule & 255) ? OddLanes(odd_low, odd_high) : left,
          &walks.places[i]);
    Store(__builtin_convertvector(rule >= int32_t{kSetRule}, Bytes), &by_set[i]);
  }
  for (size_t first = 0; !sets.empty() && first < count; first += 64) {
    uint64_t bits =
        TopBits(&by_set[first]) & ~uint64_t{0} >> (64 - std::min<size_t>(count - first, 64));
    for (; bits != 0; bits &= bits - 1) {
      const size_t i = first + std::countr_zero(bits);
      const BinSet& set = sets[fields[4 * i + 1] - kSetRule];
      walks.places[i] = fields[4 * i + 2 + set.Has(found[i])];
    }
  }
}

// For up to kWalksAtOnce walks.
void WalkSome(const BinSplit* splits, std::span<const BinSet> sets, BinColumns bins,
              const uint16_t* rows, uint32_t* places, size_t count) {
  Walks going;
  Walks ended;
  for (uint32_t i = 0; i < count; ++i) going.tags[i] = i << 16 | rows[i];
  std::copy_n(places, count, going.places.begin());
  size_t done = 0;
  while (true) {
    alignas(64) std::array<uint8_t, kWalksAtOnce> at_leaf;
    for (size_t i = 0; i < count; ++i) at_leaf[i] = going.places[i] >> 24;
    size_t kept = 0;
    for (Walks::List Walks::* list : {&Walks::tags, &Walks::places}) {
      uint32_t* left = (going.*list).data();
      uint32_t* right = (ended.*list).data() + done;
      Deal(left, at_leaf.data(), count, left, right);
      std::fill_n(left, kLanes, 0);  // Spare lanes take a harmless step.
      kept = left - (going.*list).data();
    }
    done += std::exchange(count, kept) - kept;
    if (count == 0) break;
    Step(splits, sets, bins, (count + kLanes - 1) / kLanes * kLanes, going);
  }
  for (size_t i = 0; i < done; ++i) places[ended.tags[i] >> 16] = ended.places[i];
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
          const uint16_t* rows, std::span<uint32_t> places) {
  for (size_t begin = 0; begin < places.size(); begin += kWalksAtOnce) {
    WalkSome(splits, sets, bins, rows + begin, &places[begin],
             std::min(kWalksAtOnce, places.size() - begin));
  }
}

void Sweep(std::span<const SweepStep> steps, const BinSet* sets, BinColumns bins, uint8_t* marks) {
  constexpr size_t kVectors = std::min<size_t>(kSweepRows / kVectorBytes, 8);
  for (size_t first = 0; first < kSweepRows; first += kVectors * kVectorBytes) {
    std::array<UnsignedByteVector, kVectors> held{};
    const auto move = [&](const SweepStep& step, const auto& goes_right) {
      const uint8_t* column = bins.column(step.column) + first;
#pragma GCC unroll 8
      for (size_t v = 0; v < kVectors; ++v) {
        const auto right = goes_right(Load<UnsignedByteVector>(column + v * kVectorBytes));
        held[v] = (held[v] == step.from) & right ? step.to : held[v];
      }
    };
    // In one loop the two kinds would share their loads, and there would be too few registers.
    for (auto step = steps.begin(); step != steps.end();) {
      for (; step != steps.end() && step->rule < kSetRule; ++step) {
        move(*step, [rule = step->rule](UnsignedByteVector bin) { return AreAbove(rule, bin); });
      }
      for (; step != steps.end() && step->rule >= kSetRule; ++step) {
        const BinSet& set = sets[step->rule - kSetRule];
        move(*step, [&](UnsignedByteVector bin) { return Members(set.bits.data(), bin) != 0; });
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
