#include "core/math/kernels/tree_partition.h"

#include <algorithm>
#include <bit>

#include "core/math/kernels/lanes.h"

namespace learnd::kernels {

template <class Row>
size_t PartitionRows(std::span<Row> rows, Row* scratch, const uint8_t* column, uint32_t rule,
                     const BinSet& set) {
  Row* left = rows.data();
  Row* right = scratch;
  if (rows.size() <= 12 && rule < kSetRule) {
    for (const Row row : rows) {
      const bool above = IsAbove(rule, column[static_cast<uint32_t>(row)]);
      *left = *right = row;
      left += !above;
      right += above;
    }
    std::copy(scratch, right, left);
    return left - rows.data();
  }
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
