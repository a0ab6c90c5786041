#pragma once

#include <map>
#include <string>
#include <vector>

#include "core/model/model.h"
#include "core/model/parameters.h"

namespace learnd {

enum class Scale : uint8_t {
  kAuto,
  kNone,
  kStandard,
  kRange,
  // About as kStandard, but by round numbers, which add no rounding error. For fits whose result
  // does not depend on the scale.
  kExact,
};

// How columns become features.
struct EncodingOptions {
  Scale scale = Scale::kAuto;
  uint32_t degree = 1;
  std::map<std::string, std::vector<std::string>> ordinals;  // Column to levels, lowest first.
  // Whether to take its mean from each dense feature.
  bool centre = true;
  // Whether polynomial terms multiply centred inputs, which keeps them far from collinear.
  bool centre_factors = true;
  // Whether the constant column is 1. Without it, nothing may be centred.
  bool intercept = true;
  // Whether kAuto gives all numbers one scale if most of them span the same range, as pixels do.
  bool share_range = false;

  // From EncodingParameters.
  static absl::StatusOr<EncodingOptions> Parse(const Parameters& parameters);

  // Makes each ordinal input of `signature` a category.
  absl::Status RetypeOrdinals(Signature& signature) const;
};

// `scale`, with what it means to the learner.
ParameterSpec ScaleParameter(std::string help);
ParameterSpec DegreeParameter();
// `scale`, `degree` and `ordinal`.
std::vector<ParameterSpec> EncodingParameters();

inline constexpr uint32_t kMaxDegree = 30;
// Larger numbers could overflow when squared and summed.
inline constexpr double kMaxMagnitude = 1e100;

}  // namespace learnd
