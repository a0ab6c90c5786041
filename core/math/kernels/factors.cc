#include "core/math/kernels/factors.h"

#include <algorithm>
#include <cmath>
#include <functional>

#include "core/math/kernels/lanes.h"

namespace learnd::kernels {
namespace {

// How many ratings ahead rows are fetched.
constexpr size_t kAhead = 6;

FloatVector At(const float* values) { return Load<FloatVector>(values); }

float Score(const float* user, const float* item, size_t width) {
  FloatVector sum = {};
  for (size_t j = 0; j < width; j += kLanes) sum += At(user + j) * At(item + j);
  return Fold(sum, std::plus())[0];
}

void Fetch(const float* rows, size_t row, size_t width) {
  for (size_t j = 0; j < width; j += kFactorPadding) __builtin_prefetch(rows + row * width + j);
}

}  // namespace

void FitRatings(std::span<const Rating> ratings, const FactorTables& tables, const float* priors,
                const float* pulls) {
  const auto [users, items, width, user_rates, user_keeps, item_rates, item_keeps] = tables;
  for (size_t i = 0; i < ratings.size(); ++i) {
    const Rating& later = ratings[std::min(i + kAhead, ratings.size() - 1)];
    Fetch(users, later.user, width);
    Fetch(items, later.item, width);
    Fetch(priors, later.item, width);
    const float* prior = priors + ratings[i].item * width;
    float* user = users + ratings[i].user * width;
    float* item = items + ratings[i].item * width;
    const float error = std::clamp(ratings[i].value - Score(user, item, width), -4.0F, 4.0F);
    for (size_t j = 0; j < width; j += kLanes) {
      const FloatVector u = At(user + j);
      const FloatVector v = At(item + j);
      Store(u * At(user_keeps + j) + error * (At(user_rates + j) * v), user + j);
      Store(
          v * At(item_keeps + j) + At(pulls + j) * At(prior + j) + error * (At(item_rates + j) * u),
          item + j);
    }
  }
}

void FitChoices(std::span<const Rating> ratings, const uint32_t* others,
                const FactorTables& tables) {
  const auto [users, items, width, user_rates, user_keeps, item_rates, item_keeps] = tables;
  for (size_t i = 0; i < ratings.size(); ++i) {
    const size_t later = std::min(i + kAhead, ratings.size() - 1);
    Fetch(users, ratings[later].user, width);
    Fetch(items, ratings[later].item, width);
    Fetch(items, others[later], width);
    float* user = users + ratings[i].user * width;
    float* item = items + ratings[i].item * width;
    float* other = items + others[i] * width;
    if (item == other) continue;
    FloatVector sum = {};
    for (size_t j = 0; j < width; j += kLanes) sum += At(user + j) * (At(item + j) - At(other + j));
    const float slope = 1 / (1 + std::exp(std::min(Fold(sum, std::plus())[0], 30.0F)));
    for (size_t j = 0; j < width; j += kLanes) {
      const FloatVector u = At(user + j);
      const FloatVector v = At(item + j);
      const FloatVector w = At(other + j);
      const FloatVector step = slope * (At(item_rates + j) * u);
      Store(u * At(user_keeps + j) + slope * (At(user_rates + j) * (v - w)), user + j);
      Store(v * At(item_keeps + j) + step, item + j);
      Store(w * At(item_keeps + j) - step, other + j);
    }
  }
}

void AddItemScores(const float* user, const float* items, size_t width, float weight,
                   std::span<float> scores) {
  for (size_t i = 0; i < scores.size(); ++i)
    scores[i] += weight * Score(user, items + i * width, width);
}

}  // namespace learnd::kernels
