#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>

#include "core/math/kernels/export.h"

// Finds the cut of one column that makes a node's rows purest.

namespace learnd::kernels {

enum class Impurity : uint8_t { kGini, kEntropy, kVariance };

struct WeightedRow {
  uint32_t row = 0;
  uint32_t weight = 0;  // At least 1. Those of a tree add up to less than 2^31.
  uint32_t label = 0;
};

// Arrays with a value per label are padded with zeros to a multiple of this.
inline constexpr size_t kLabelGroup = 16;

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
  std::array<uint8_t, 257> order;
};

// Numbers are cut between two bins, with the missing ones on either side. Categories are first put
// in the order of their mean target.
LEARND_KERNEL void BestImpurityCut(const ImpureNode& node, const uint8_t* column, size_t bins,
                                   bool categories, BinTallies& tallies, ImpurityCut& cut);

}  // namespace learnd::kernels
