#pragma once

#include "core/model/catalog.h"

namespace learnd {

// Every learner and transform of this build.
const Catalog& StandardCatalog();

// The learner for a stream that names none.
inline constexpr char kDefaultOnlineLearner[] = "online_linear";

// `recipe`, which names no learner, completed with one that suits the target of `data`.
// Choices that users would not expect are appended to `notes`.
absl::StatusOr<Recipe> ChooseLearner(Recipe recipe, const Dataset& data,
                                     std::vector<std::string>& notes);

}  // namespace learnd
