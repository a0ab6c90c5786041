#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>

#include "core/math/kernels/export.h"

// One row of an online linear model. Each feature has a cell of four floats for each output: three
// weights, which the model mixes, and a record of its squared gradients.

namespace learnd::kernels {

inline constexpr size_t kCellWeights = 3;
inline constexpr size_t kCellSize = 4;

// A category, word or sparse index of the row.
struct KeyedTerm {
  const float* cells;  // One after another, by output. Null if it has none yet.
  float value;
  float averaging;  // As StepRates::averaging.
};

struct LinearRow {
  std::span<const float> numbers;  // A multiple of 16, intercept included.
  std::span<const KeyedTerm> keyed;
  float clip;  // A step treats a value that is larger in size as this large.
};

// Values of one output: for each of the three weights, and then for their mix.
struct alignas(16) Margins : std::array<float, kCellSize> {};
inline constexpr size_t kMixed = 3;

struct RowSizes {
  float squared_length;  // The row's product with its clipped self.
  float margins;         // The sum of their sizes.
};

// Writes each output's margins. The cells of the numbers are, for each output, four planes as long
// as the row's numbers. `shares` has kCellWeights values.
LEARND_KERNEL RowSizes LinearMargins(const LinearRow& row, const float* number_cells,
                                     const double* shares, std::span<Margins> margins);

// Each output's probability by its first two margins, and each class's by the mixed margins. One
// output stands for two classes, of which the second has margins of 0.
LEARND_KERNEL void LinearProbabilities(std::span<const Margins> margins, Margins* by_output,
                                       double* by_class);

// With x a clipped value, g and h the loss's slope and curvature at that weight's own margin, and
// G the sum of (g x)^2 over earlier rows:
enum class StepRule : uint8_t {
  // The first weight has the rate r = `fast` and the second r = `steady` / sqrt(1 + G). Each moves
  // by -r x g / (1 + h sum(r x^2)), a step that cannot overshoot the loss's local quadratic. The
  // third is a running mean of the second.
  kAdaptive,
  // The first weight moves by -`fast` x g.
  kSgd,
  // FTRL-Proximal (McMahan and others 2013) with alpha = `fast` and beta = 1. The first weight is
  // the model's, and the second is what it would be without `l1`.
  kFtrl,
};

struct StepRates {
  StepRule rule;
  float fast;
  float steady_numbers;
  float steady_keyed;
  float averaging;  // How far the third weight of a number moves towards the second.
  float l1;
  float l2;
  float squared_length;  // From LinearMargins.
};

// Of the loss by one output's first two margins.
struct Derivatives {
  Margins slope;
  Margins curvature;
};

// Floats of scratch memory that LinearStep needs.
constexpr size_t StepScratchSize(size_t keyed) {
  return (2 + kCellSize) * ((keyed + 15) / 16 * 16);
}

// `keyed_cells` are the cells of row.keyed, all present.
LEARND_KERNEL void LinearStep(const LinearRow& row, const StepRates& rates,
                              std::span<const Derivatives> derivatives, float* number_cells,
                              float* const* keyed_cells, float* scratch);

}  // namespace learnd::kernels
