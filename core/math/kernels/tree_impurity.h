#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>

#include "core/math/kernels/export.h"

// Finds the cut of one column that makes a node's rows purest.

namespace learnd::kernels {

enum class Impurity : uint8_t { kGini, kEntropy, kVariance };

// A row, its label and its weight, which is at least 1. Those of a tree add up to less than 2^31.
using WeightedRow = uint64_t;
inline constexpr int kLabelBits = 10;
inline constexpr int kWeightBits = 22;
constexpr WeightedRow Weighted(uint32_t row, uint32_t label, uint32_t weight) {
  return row | uint64_t{label} << 32 | uint64_t{weight} << (32 + kLabelBits);
}
constexpr uint32_t RowOf(WeightedRow row) { return static_cast<uint32_t>(row); }
constexpr uint32_t LabelOf(WeightedRow row) { return row >> 32 & ((1 << kLabelBits) - 1); }
constexpr uint32_t WeightOf(WeightedRow row) { return row >> (32 + kLabelBits); }

// Arrays with a value per label are padded with zeros to a multiple of this.
inline constexpr size_t kLabelGroup = 16;

struct LabelSums {
  uint32_t labels = 0;  // That have rows.
  uint32_t weight = 0;
  float squares = 0;  // Of the labels' weights.
};

// Sets the weight of each label. `weights` is padded.
LEARND_KERNEL LabelSums SumLabels(std::span<const WeightedRow> rows, std::span<int32_t> weights);

// Writes the bins of `rows` in one column after another. That of row r is at column[r * step].
LEARND_KERNEL void GatherBins(std::span<const WeightedRow> rows,
                              std::span<const uint8_t* const> columns, size_t step, uint8_t* bins);

struct ImpureNode {
  Impurity impurity = Impurity::kGini;
  std::span<const WeightedRow> rows;
  uint32_t weight = 0;
  uint32_t least_rows = 1;  // On each side.
  // Labels: the weight of each, padded, and the one by whose share categories are put in order.
  std::span<const int32_t> label_weights;
  uint32_t ordering_label = 0;
  // Variance: for each row, its weight times its target's distance from the node's mean.
  const double* deviations = nullptr;
};

// Scratch space. It starts as zeros, and each call leaves it so.
struct BinTallies {
  alignas(64) std::array<uint8_t, 256> seen{};
  std::array<uint64_t, 256> rows_and_weights{};
  std::array<double, 256> deviations{};
  int32_t* label_weights = nullptr;  // Room for 257 times ImpureNode::label_weights.
};

struct ImpurityCut {
  // The sum over both sides, where w is a side's weight and l that of a label, of  sum(l^2) / w,
  // or  sum(l log2 l) - w log2 w,  or  sum(deviations)^2 / w.
  double score = 0;
  uint32_t left_weight = 0;
  uint32_t bins = 0;       // How many have rows.
  uint32_t left_bins = 0;  // The first so many go left. 0 if no cut is allowed.
  std::array<uint8_t, 256 + 16> order;
};

// Numbers are cut between two bins, with the missing ones on either side. Categories are first put
// in the order of their mean target. `column` has the bin of each of the node's rows.
LEARND_KERNEL void BestImpurityCut(const ImpureNode& node, const uint8_t* column, size_t bins,
                                   bool categories, BinTallies& tallies, ImpurityCut& cut);

// Most nodes of a deep tree are small, and for those it is quicker to try every row as the
// threshold, in many columns at once.
inline constexpr size_t kFewRows = 16;
inline constexpr size_t kFewColumns = 16;

// By column. The result is of no use for a column of categories, or if a row's bin is missing.
struct FewRowCuts {
  std::array<float, kFewColumns> scores;          // In `unit`s.
  std::array<int32_t, kFewColumns> left_weights;  // 0 if no cut is allowed.
  std::array<int32_t, kFewColumns> last_left_bins;
  std::array<int32_t, kFewColumns> first_right_bins;
  std::array<int32_t, kFewColumns> lowest_bins;
  double unit;
};

// For up to kFewRows rows and kFewColumns `columns`, which are as for GatherBins.
LEARND_KERNEL void BestCutsOfFewRows(const ImpureNode& node,
                                     std::span<const uint8_t* const> columns, size_t step,
                                     FewRowCuts& cuts);

}  // namespace learnd::kernels
