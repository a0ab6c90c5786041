#pragma once

#include "core/evaluate/study.h"

// Which learners and settings `auto` tries first.

namespace learnd {

// All that the choice of trials may depend on.
struct DataShape {
  double rows = 0;
  double width = 0;  // About as many as the features that are not words or sparse.
  double labels = 0;
  bool sparse = false;  // Whether there is text, or a sparse column.

  static DataShape Of(const Dataset& data, const Schema& inputs, size_t labels);
};

// The default children of `auto`, the quickest first.
std::vector<Recipe> UsualFamilies();

// Whether one of those is likely to repay its time.
bool Suits(const std::string& learner, const DataShape& shape);

// `recipe`, which is resolved, with each of a few settings. What it sets itself stays.
std::vector<Recipe> Variants(const Recipe& recipe, const DataShape& shape, const Catalog& catalog);

// The time of a fit grows with this power of its rows.
double CostExponent(const Recipe& recipe);

}  // namespace learnd
