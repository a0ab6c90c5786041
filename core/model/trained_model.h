#pragma once

#include <memory>
#include <string>

#include "core/model/catalog.h"

namespace learnd {

// A model with the resolved recipe that made it: the unit that is stored and exported.
struct TrainedModel {
  Recipe recipe;
  std::unique_ptr<Model> model;
};

void SaveRecipe(const Recipe& recipe, StateWriter state);
absl::StatusOr<Recipe> LoadRecipe(const StateReader& state);

std::string Encode(const TrainedModel& trained);
// Refuses damaged bytes, and versions that this build lacks.
absl::StatusOr<TrainedModel> DecodeModel(absl::string_view bytes, const Catalog& catalog);

}  // namespace learnd
