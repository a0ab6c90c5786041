#pragma once

#include "core/model/catalog.h"

namespace learnd {

// Every learner and transform of this build.
const Catalog& StandardCatalog();

// The learners for a training and a stream that name none.
inline constexpr char kDefaultLearner[] = "auto";
inline constexpr char kDefaultOnlineLearner[] = "online_linear";

}  // namespace learnd
