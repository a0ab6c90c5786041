#include "core/learners/recommender/factorisation.h"

#include <cmath>

#include "core/math/quick_random.h"

namespace learnd {
namespace {

constexpr float kPriorShare = 0.6F;

}  // namespace

Factorisation::Factorisation(size_t factors, uint64_t seed)
    : factors_(factors),
      width_((factors + 1 + kernels::kFactorPadding) / kernels::kFactorPadding *
             kernels::kFactorPadding),
      seed_(seed),
      users_(width_),
      items_(width_),
      steps_(5 * width_) {
  users_[1] = items_[0] = 1;
}

void Factorisation::AddRows(size_t rows, size_t constant, AlignedVector<float>& table) const {
  const double spread = 0.8 / std::sqrt(static_cast<double>(factors_) + 1);
  for (size_t row = table.size() / width_; row <= rows; ++row) {
    table.resize(table.size() + width_);
    table[row * width_ + constant] = 1;
    QuickRandom random(QuickRandom(seed_).Bits() + 2 * row + constant);
    for (size_t j = 0; j < factors_; ++j) {
      table[row * width_ + 2 + j] = static_cast<float>(spread * (random.Uniform() - 0.5));
    }
  }
}

void Factorisation::Grow(size_t users, size_t items) {
  AddRows(users, 1, users_);
  AddRows(items, 0, items_);
}

kernels::FactorTables Factorisation::Tables(float rate, float l2) {
  float* planes = steps_.data();
  for (size_t side = 0; side < 2; ++side) {
    float* rates = planes + 2 * side * width_;
    float* keeps = rates + width_;
    std::fill_n(rates, width_, rate);
    std::fill_n(keeps, width_, 1 / (1 + rate * l2));
    rates[1 - side] = 0;
    keeps[1 - side] = 1;
    keeps[side] = 1 / (1 + rate * l2 / 2);
  }
  return {users_.data() + width_, items_.data() + width_, width_, planes, planes + width_,
          planes + 2 * width_,    planes + 3 * width_};
}

void Factorisation::FitChoices(std::span<const kernels::Rating> ratings, const uint32_t* others,
                               float rate, float l2) {
  kernels::FitChoices(ratings, others, Tables(rate, l2));
}

void Factorisation::FitRatings(std::span<const kernels::Rating> ratings, const Factorisation& prior,
                               float rate, float l2) {
  float* pulls = &steps_[4 * width_];
  std::fill(pulls + 2, pulls + width_, kPriorShare * rate * l2 / (1 + rate * l2));
  kernels::FitRatings(ratings, Tables(rate, l2), prior.items_.data() + width_, pulls);
}

void Factorisation::StartFrom(const Factorisation& prior) {
  for (size_t row = 0; row < items_.size(); row += width_) {
    for (size_t j = row + 2; j < row + width_; ++j) items_[j] = kPriorShare * prior.items_[j];
  }
}

void Factorisation::ShiftBiases(uint32_t user, float by_user, uint32_t item, float by_item) {
  users_[(user + 1) * width_] += by_user;
  items_[(item + 1) * width_ + 1] += by_item;
}

float Factorisation::Score(int32_t user, int32_t item) const {
  float score = 0;
  kernels::AddItemScores(&users_[(user + 1) * width_], &items_[(item + 1) * width_], width_, 1,
                         {&score, 1});
  return score;
}

void Factorisation::AddScores(int32_t user, float weight, std::span<float> scores) const {
  kernels::AddItemScores(&users_[(user + 1) * width_], items_.data() + width_, width_, weight,
                         scores);
}

void Factorisation::Save(StateWriter state) const {
  state.Array("users", users_);
  state.Array("items", items_);
}

absl::Status Factorisation::Load(const StateReader& state, size_t users, size_t items) {
  ASSIGN_OR_RETURN(const auto user_rows, state.Array<float>("users", (users + 1) * width_));
  ASSIGN_OR_RETURN(const auto item_rows, state.Array<float>("items", (items + 1) * width_));
  users_.assign(user_rows.begin(), user_rows.end());
  items_.assign(item_rows.begin(), item_rows.end());
  return absl::OkStatus();
}

}  // namespace learnd
