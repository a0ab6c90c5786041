#pragma once

#include <cstdint>

namespace learnd {

// What a row did to a model that recognises the rows it has seen. The values are those of the API.
enum class Effect : uint8_t {
  kRefused,
  kLearned,
  kDuplicate,   // Already learned with this label.
  kRelabelled,  // Already learned with another label, which this one replaced.
  kForgotten,
  kUnknown,  // To be forgotten, but not remembered.
};

struct Feedback {
  Effect effect = Effect::kRefused;
  double score = 0;  // The probability of the positive label, just before the row took effect.

  // Whether the row was valid and yet changed nothing.
  bool redundant() const { return effect == Effect::kDuplicate || effect == Effect::kUnknown; }
};

}  // namespace learnd
