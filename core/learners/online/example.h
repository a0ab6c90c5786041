#pragma once

#include <cstdint>
#include <span>

namespace learnd {

// A category, word or sparse index of one row.
struct KeyedFeature {
  uint32_t id = 0;     // From the Vocabulary. Once that is full, features share ids.
  uint32_t input = 0;  // Index among the model's keyed inputs.
  float value = 0;     // Finite and not 0.
  // False if no earlier row had it. It must then not affect the row's score, and `id` means
  // something only while learning.
  bool known = false;
};

// The length of Example::numbers for `count` numbers: whole vectors, and room for an intercept.
constexpr size_t PaddedWidth(size_t count) { return (count / 16 + 1) * 16; }

// No number that reaches an update rule is larger, so that squares and their sums are finite.
inline constexpr double kLargestNumber = 1e100;

// The features of one row.
struct Example {
  std::span<const double> numbers;  // NaN where missing, then zeros up to PaddedWidth.
  std::span<const KeyedFeature> keyed;
};

struct Target {
  double value = 0;   // Regression: at most kLargestNumber in size.
  size_t label = 0;   // Classification: a class, or the number of classes to start a new one.
  double weight = 1;  // Finite and above 0.
};

}  // namespace learnd
