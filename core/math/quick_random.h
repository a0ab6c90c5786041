#pragma once

#include <cstdint>

namespace learnd {

// SplitMix64, for work that draws so often, or starts afresh so often, that Random would slow it.
class QuickRandom {
 public:
  explicit QuickRandom(uint64_t seed) : state_(seed) {}

  uint64_t Bits() {
    uint64_t bits = state_ += 0x9E3779B97F4A7C15;
    bits = (bits ^ bits >> 30) * 0xBF58476D1CE4E5B9;
    bits = (bits ^ bits >> 27) * 0x94D049BB133111EB;
    return bits ^ bits >> 31;
  }
  // In [0, 1).
  double Uniform() { return static_cast<double>(static_cast<int64_t>(Bits() >> 11)) * 0x1p-53; }
  // In [0, bound).
  uint32_t Below(uint32_t bound) { return static_cast<uint32_t>(Uniform() * bound); }

 private:
  uint64_t state_;
};

}  // namespace learnd
