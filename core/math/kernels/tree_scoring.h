#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>

#include "core/math/kernels/export.h"

// Sends rows down trees. Each value of a row is first reduced to a byte, its bin.

namespace learnd::kernels {

inline constexpr uint8_t kMissingBin = 0;
inline constexpr uint8_t kOtherBin = 1;
inline constexpr size_t kMostCuts = 254;

// NaN gets kMissingBin, and any other value 1 plus the number of `cuts` below it. With `exact`,
// a value that equals cut i gets i + 2 instead, and one that equals none gets kOtherBin. The cuts
// rise, and there are 1 to kMostCuts of them.
LEARND_KERNEL void FindBins(std::span<const double> cuts, bool exact, const double* values,
                            size_t rows, uint8_t* bins);

struct BinSet {
  std::array<uint8_t, 32> bits{};

  bool Has(uint8_t bin) const { return (bits[bin / 8] >> (bin % 8) & 1) != 0; }
  void Add(uint8_t bin) { bits[bin / 8] |= 1 << (bin % 8); }
};

// A rule says which bins go right. From kSetRule on it is the index of a BinSet. Below, its high
// byte is subtracted from the bin, which makes kMissingBin the largest, and the rest is compared.
inline constexpr uint32_t kSetRule = 512;
constexpr uint32_t AboveRule(uint32_t last_left_bin, bool missing_right) {
  return missing_right ? 256 + last_left_bin - 1 : last_left_bin;
}
constexpr bool IsAbove(uint32_t rule, uint8_t bin) {
  return static_cast<uint8_t>(bin - (rule >> 8)) > static_cast<uint8_t>(rule);
}

// A place in a tree is the index of a split, or kLeaf plus the number of a leaf.
inline constexpr uint32_t kLeaf = 1U << 31;

struct BinSplit {
  uint32_t column = 0;
  uint32_t rule = 0;
  std::array<uint32_t, 2> next{};  // The places to the left and to the right.
};

// The bin of a row in a column is at data[column * stride + row].
struct BinColumns {
  const uint8_t* data = nullptr;
  size_t stride = 0;

  const uint8_t* column(size_t index) const { return data + index * stride; }
  BinColumns From(size_t row) const { return {data + row, stride}; }
};

// Moves each of `places` down to a leaf, by the bins of the matching one of `rows`. The walks take
// their steps in turns and without branches, so that they wait for memory together.
LEARND_KERNEL void Walk(const BinSplit* splits, std::span<const BinSet> sets, BinColumns bins,
                        const uint16_t* rows, std::span<uint32_t> places);

// A small tree is quicker to sweep: each row has a one-byte mark, at first 0, and a step tries one
// split on all rows at once, changing the mark `from` to `to` in those that go right.
struct SweepStep {
  uint32_t column = 0;
  uint32_t rule = 0;
  uint8_t from = 0;
  uint8_t to = 0;
};
inline constexpr size_t kSweepRows = 512;

// Gives the final marks of kSweepRows rows.
LEARND_KERNEL void Sweep(std::span<const SweepStep> steps, const BinSet* sets, BinColumns bins,
                         uint8_t* marks);

// Adds values[mark] to the sum of each of kSweepRows rows. T is float or double.
template <class T>
LEARND_KERNEL void AddByMark(const uint8_t* marks, std::span<const T> values, T* sums);

}  // namespace learnd::kernels
