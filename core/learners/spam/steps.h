#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <span>
#include <type_traits>

// Arithmetic by which a step of learning can be taken back exactly.

namespace learnd {

enum class Direction : int8_t { kTakeBack = -1, kTake = 1 };

// Adds or subtracts `amount`, rounded. It wraps round, so no order of steps loses anything.
template <class Integer>
void Move(Integer& value, float amount, Direction direction) {
  const auto step = static_cast<int64_t>(amount + std::copysign(0.5F, amount));
  value = static_cast<Integer>(value + static_cast<int64_t>(direction) * step);
}

// The same for a double, which holds sums of such steps exactly up to about 10^8.
inline void Move(double& value, double amount, Direction direction) {
  value += static_cast<double>(direction) * std::rint(amount * 0x1p26) * 0x1p-26;
}

// Whether loaded numbers are small enough for the arithmetic above.
template <class Values>
bool AreModerate(const Values& values) {
  return std::ranges::all_of(values, [](auto value) { return std::abs(value) < 1e9; });
}

}  // namespace learnd
