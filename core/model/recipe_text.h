#pragma once

#include "core/model/catalog.h"

namespace learnd {

// How many levels a recipe may have, which keeps its model within what StateReader reads.
inline constexpr int kDeepestRecipe = 8;

// `recipe`, in which a `learner` may be the text of a whole recipe:
//
//   stacking(folds=3, forest(trees=200), mlp(layers=256,128), svm(class_weights="a:2,b:1"))
//
// Commas or line ends part the items, and # starts a comment. A value needs quotes if it has
// spaces, brackets, # or a comma that no digit follows. What stands beside the text overrides it.
absl::StatusOr<Recipe> ExpandRecipe(const Recipe& recipe);

// The text of a valid `recipe`, without the parameters and children that are its defaults.
std::string RecipeText(const Recipe& recipe, const Catalog& catalog);

}  // namespace learnd
