#include "core/model/trained_model.h"

namespace learnd {

void SaveRecipe(const Recipe& recipe, StateWriter state) {
  state.Text("learner", recipe.learner);
  SaveSettings(recipe.parameters, state.Child("parameters"));
  state.Scalar<uint32_t>("children", recipe.children.size());
  for (size_t i = 0; i < recipe.children.size(); ++i) {
    SaveRecipe(recipe.children[i], state.Child(absl::StrCat(i)));
  }
}

absl::StatusOr<Recipe> LoadRecipe(const StateReader& state) {
  Recipe recipe;
  ASSIGN_OR_RETURN(recipe.learner, state.Text("learner"));
  ASSIGN_OR_RETURN(recipe.parameters, LoadSettings(state.Child("parameters")));
  ASSIGN_OR_RETURN(const uint32_t children, state.Scalar<uint32_t>("children"));
  for (uint32_t i = 0; i < children; ++i) {
    ASSIGN_OR_RETURN(recipe.children.emplace_back(), LoadRecipe(state.Child(absl::StrCat(i))));
  }
  return recipe;
}

std::string Encode(const TrainedModel& trained) {
  StateWriter state;
  SaveRecipe(trained.recipe, state.Child("recipe"));
  SaveModel(*trained.model, state.Child("model"));
  return std::move(state).Finish();
}

absl::StatusOr<TrainedModel> DecodeModel(absl::string_view bytes, const Catalog& catalog) {
  ASSIGN_OR_RETURN(const StateReader state, StateReader::Open(bytes));
  TrainedModel trained;
  ASSIGN_OR_RETURN(trained.recipe, LoadRecipe(state.Child("recipe")));
  ASSIGN_OR_RETURN(trained.model, catalog.LoadModel(state.Child("model")));
  return trained;
}

}  // namespace learnd
