#pragma once

#include <nlohmann/json.hpp>

#include "core/catalog.h"
#include "core/math/random.h"
#include "core/model/trained_model.h"
#include "tests/support/status.h"
#include "tests/support/tables.h"

namespace learnd {

inline std::unique_ptr<Model> Fitted(const Recipe& recipe, const Dataset& data) {
  FitContext context;
  return Must(Must(StandardCatalog().Create(recipe))->Fit(data, context)).model;
}

inline Table Predicted(const Model& model, const Table& rows, bool explain = false) {
  PredictContext context{.explain = explain};
  return Must(model.Predict(rows, context));
}

// A column of draw(row).
template <class Draw>
Column Drawn(size_t rows, const Draw& draw) {
  std::vector<decltype(draw(0))> cells;
  for (size_t row = 0; row < rows; ++row) cells.push_back(draw(row));
  if constexpr (std::same_as<decltype(draw(0)), double>) {
    return NumberColumn(cells);
  } else {
    return Labels({cells.begin(), cells.end()});
  }
}

}  // namespace learnd
