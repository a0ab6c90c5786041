#pragma once

#include "core/model/catalog.h"

namespace learnd {

// Roles: user and item, which are also the inputs, and target, the rating. Output: "prediction";
// or with PredictContext::top, the lists "items" and "scores", which need no item. For scoring:
// "listed" and "popular", which are 1 where the item is in the user's top ten, and in the ten most
// rated that the user has not rated.
const Task& RecommendationTask();

CatalogEntry RecommenderEntry();

}  // namespace learnd
