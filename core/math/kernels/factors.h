#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "core/math/kernels/export.h"

// Stochastic gradient descent for matrix factorisation. A score is the dot product of a user's row
// and an item's.

namespace learnd::kernels {

inline constexpr size_t kFactorPadding = 16;

struct FactorTables {
  float* users;
  float* items;
  size_t width;  // A multiple of kFactorPadding.
  // For each element of a row: its rate, which is 0 for a constant, and what a step keeps of it.
  const float* user_rates;
  const float* user_keeps;
  const float* item_rates;
  const float* item_keeps;
};

struct Rating {
  uint32_t user;
  uint32_t item;
  float value;
};

// A step for each rating on the loss (value - score)^2 / 2, whose slope is limited. It also adds
// to the item's row, element by element, `pulls` times its row of `priors`.
LEARND_KERNEL void FitRatings(std::span<const Rating> ratings, const FactorTables& tables,
                              const float* priors, const float* pulls);

// A step for each rating on the loss log(1 + exp(score of others[i] - score of its item)).
LEARND_KERNEL void FitChoices(std::span<const Rating> ratings, const uint32_t* others,
                              const FactorTables& tables);

// scores[i] += weight * user . items[i].
LEARND_KERNEL void AddItemScores(const float* user, const float* items, size_t width, float weight,
                                 std::span<float> scores);

}  // namespace learnd::kernels
