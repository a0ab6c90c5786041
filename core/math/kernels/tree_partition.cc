#include "core/math/kernels/tree_partition.h"

#include <algorithm>
#include <bit>

#include "core/math/kernels/lanes.h"

namespace learnd::kernels {
namespace {

// Appends `count` rows to one side or the other, by the top bit of their `sides`, whose size is a
// multiple of 64. `left` may be at or before `rows`.
template <class Row>
void Deal(const Row* rows, const uint8_t* sides, size_t count, Row*& left, Row*& right) {
#ifdef __AVX512F__
  constexpr size_t kRows = kVectorBytes / sizeof(Row);
  const auto append = [](Row*& to, const Row* from, uint32_t chosen, __m512i loaded) {
    const int size = std::popcount(chosen);
    const uint32_t written = (1U << size) - 1;
    if constexpr (sizeof(*from) == sizeof(uint32_t)) {
      _mm512_mask_storeu_epi32(to, written, _mm512_maskz_compress_epi32(chosen, loaded));
    } else {
      _mm512_mask_storeu_epi64(to, written, _mm512_maskz_compress_epi64(chosen, loaded));
    }
    to += size;
  };
  for (size_t i = 0; i < count; i += kRows) {
    const size_t size = std::min(kRows, count - i);
    const uint32_t present = (1U << size) - 1;
    const uint32_t bits = TopBits(sides + i / 64 * 64) >> i % 64;
    const __m512i loaded = _mm512_maskz_loadu_epi32((1U << size * sizeof(Row) / 4) - 1, rows + i);
    append(left, rows, ~bits & present, loaded);
    append(right, rows, bits & present, loaded);
  }
#else
  for (size_t i = 0; i < count; ++i) {
    // Both are written, because the processor could not predict a branch.
    *left = *right = rows[i];
    left += 1 - (sides[i] >> 7);
    right += sides[i] >> 7;
  }
#endif
}

}  // namespace

template <class Row>
size_t PartitionRows(std::span<Row> rows, Row* scratch, const uint8_t* column, uint32_t rule,
                     const BinSet& set) {
  Row* left = rows.data();
  Row* right = scratch;
  alignas(64) std::array<uint8_t, 256> sides{};
  for (size_t first = 0; first < rows.size(); first += sides.size()) {
    const size_t count = std::min(sides.size(), rows.size() - first);
    const Row* some = &rows[first];
#pragma GCC unroll 4
    for (size_t i = 0; i < count; ++i) sides[i] = column[static_cast<uint32_t>(some[i])];
    for (size_t i = 0; i < count; i += kVectorBytes) {
      const auto bins = Load<UnsignedByteVector>(&sides[i]);
      Store(rule >= kSetRule ? Members(set.bits.data(), bins) != 0 : AreAbove(rule, bins),
            &sides[i]);
    }
    Deal(some, sides.data(), count, left, right);
  }
  std::copy(scratch, right, left);
  return left - rows.data();
}
template size_t PartitionRows(std::span<uint32_t>, uint32_t*, const uint8_t*, uint32_t,
                              const BinSet&);
template size_t PartitionRows(std::span<uint64_t>, uint64_t*, const uint8_t*, uint32_t,
                              const BinSet&);

}  // namespace learnd::kernels
