#include "server/app/source_models.h"

#include "server/app/prediction.h"

namespace learnd {
namespace {

absl::Status ForEachSource(const Catalog& catalog, Recipe& recipe,
                           absl::FunctionRef<absl::Status(std::string&)> visit) {
  ASSIGN_OR_RETURN(const CatalogEntry* entry, catalog.FindLearner(recipe.learner));
  for (const ParameterSpec& spec : entry->parameters) {
    const auto given = recipe.parameters.find(spec.name);
    if (!spec.names_model || given == recipe.parameters.end() || given->second.empty()) continue;
    RETURN_IF_ERROR(WithContext("parameter " + Quoted(spec.name), visit(given->second)));
  }
  for (Recipe& child : recipe.children) RETURN_IF_ERROR(ForEachSource(catalog, child, visit));
  return absl::OkStatus();
}

}  // namespace

absl::Status PinModel(App& app, const Caller& caller, std::string& ref) {
  RETURN_IF_ERROR(caller.CheckModel(ref));
  ASSIGN_OR_RETURN(const auto served, LoadModel(app, ref));
  const ModelState state = served->state();
  if (state.version != 0) ref = absl::StrCat(state.name, "@", state.version);
  return absl::OkStatus();
}

absl::Status PinSourceModels(App& app, const Caller& caller, Recipe& recipe) {
  return ForEachSource(app.catalog(), recipe,
                       [&](std::string& name) { return PinModel(app, caller, name); });
}

absl::StatusOr<TrainedModel> CopyModel(App& app, const std::string& ref) {
  ASSIGN_OR_RETURN(const auto served, LoadModel(app, ref));
  ModelState state;
  return DecodeModel(served->Export(state), app.catalog());
}

absl::Status SourceContext::Load(App& app, Recipe recipe) {
  return ForEachSource(app.catalog(), recipe, [&](std::string& name) -> absl::Status {
    if (models_.contains(name)) return absl::OkStatus();
    ASSIGN_OR_RETURN(models_[name], CopyModel(app, name));
    return absl::OkStatus();
  });
}

size_t SourceContext::EstimateMemory() const {
  constexpr size_t kCopies = 8;  // Itself, and what an optimiser keeps for each weight.
  size_t bytes = 0;
  for (const auto& [name, trained] : models_) bytes += kCopies * trained.model->MemoryBytes();
  return bytes;
}

absl::StatusOr<const Model*> SourceContext::StoredModel(const std::string& name) const {
  const auto found = models_.find(name);
  if (found == models_.end()) return FitContext::StoredModel(name);
  return found->second.model.get();
}

}  // namespace learnd
