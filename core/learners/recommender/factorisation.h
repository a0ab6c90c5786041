#pragma once

#include <span>

#include "core/math/aligned_vector.h"
#include "core/math/kernels/factors.h"
#include "core/model/state.h"

namespace learnd {

// The score of user u for item i is b_u + b_i + p_u . q_i. Their rows are (b_u, 1, p_u) and
// (1, b_i, q_i), so that it is one dot product. An index of -1 is a newcomer, of whom all is 0.
class Factorisation {
 public:
  Factorisation(size_t factors, uint64_t seed);

  // Adds rows of small random factors, which depend on the seed and the index alone.
  void Grow(size_t users, size_t items);
  // Takes a step on each rating, whose item should score above others[i]. `l2` shrinks the factors,
  // and half of it the biases.
  void FitChoices(std::span<const kernels::Rating> ratings, const uint32_t* others, float rate,
                  float l2);
  // The same for the ratings' values. An item's factors shrink towards a share of those that it has
  // in `prior`, which is of the same size.
  void FitRatings(std::span<const kernels::Rating> ratings, const Factorisation& prior, float rate,
                  float l2);
  // Gives every item that share.
  void StartFrom(const Factorisation& prior);
  void ShiftBiases(uint32_t user, float by_user, uint32_t item, float by_item);

  float Score(int32_t user, int32_t item) const;
  // Adds `weight` times the user's score for each item.
  void AddScores(int32_t user, float weight, std::span<float> scores) const;

  void Save(StateWriter state) const;
  absl::Status Load(const StateReader& state, size_t users, size_t items);
  size_t MemoryBytes() const { return sizeof(float) * (users_.capacity() + items_.capacity()); }

 private:
  kernels::FactorTables Tables(float rate, float l2);
  void AddRows(size_t rows, size_t constant, AlignedVector<float>& table) const;

  size_t factors_;
  size_t width_;
  uint64_t seed_;
  // Each starts with the newcomer's row.
  AlignedVector<float> users_;
  AlignedVector<float> items_;
  AlignedVector<float> steps_;
};

}  // namespace learnd
