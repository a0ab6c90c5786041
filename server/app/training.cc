#include "server/app/training.h"

#include "core/catalog.h"
#include "server/app/model_admin.h"
#include "server/app/names.h"

namespace learnd {
namespace {

ColumnUse Overridden(ColumnUse stored, const ColumnUse& given) {
  for (const auto& [role, name] : given.roles) stored.roles[role] = name;
  for (const auto& [name, type] : given.types) stored.types[name] = type;
  stored.ignored.insert(stored.ignored.end(), given.ignored.begin(), given.ignored.end());
  return stored;
}

absl::Status Train(App& app, const TrainingRequest& request, DataReader& reader,
                   JobContext& context, JobRecord& job) {
  RETURN_IF_ERROR(context.ReserveMemory(reader.record().bytes));
  Dataset data{.use = Overridden(reader.use(), request.columns)};
  ASSIGN_OR_RETURN(data.table, reader.ReadAll(context));

  Recipe recipe = request.recipe;
  if (recipe.learner.empty()) {
    ASSIGN_OR_RETURN(recipe, ChooseLearner(recipe, data, job.notes));
  }
  job.learner = recipe.learner;
  context.ReportLearner(job.learner);
  ASSIGN_OR_RETURN(recipe, app.catalog().Resolve(recipe));
  ASSIGN_OR_RETURN(const std::unique_ptr<Learner> learner, app.catalog().Create(recipe));
  RETURN_IF_ERROR(context.ReserveMemory(data.table.MemoryBytes() + learner->EstimateMemory(data)));
  ASSIGN_OR_RETURN(FitResult fit, learner->Fit(data, context));
  RETURN_IF_ERROR(context.CheckCancelled());

  context.ReportProgress("storing", 0);
  const TrainedModel trained = WithResolvedRecipe(std::move(recipe), std::move(fit.model));
  ASSIGN_OR_RETURN(job.version, app.models().Add({request.model, trained, fit.rows, "trained",
                                                  request.live == LivePolicy::kReplace}));
  job.task = trained.model->signature().task->name;
  job.rows = fit.rows;
  job.notes.insert(job.notes.begin(), fit.notes.begin(), fit.notes.end());
  if (absl::IsFailedPrecondition(CheckNewVersion(app, request.model, request.live))) {
    job.notes.push_back(
        "A stream started a live head meanwhile, and the bare name still means it.");
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<uint64_t> StartTraining(App& app, TrainingRequest request) {
  // First, so that a temporary upload is deleted whatever else is wrong.
  ASSIGN_OR_RETURN(const std::shared_ptr<DataReader> reader,
                   DataReader::Open(app, std::move(request.data)));
  RETURN_IF_ERROR(CheckNewVersion(app, request.model, request.live));
  if (!request.recipe.learner.empty())
    RETURN_IF_ERROR(app.catalog().Create(request.recipe).status());
  return app.jobs().Submit(request.model, request.recipe.learner,
                           [&app, request, reader](JobContext& context, JobRecord& job) {
                             return AboutModel(request.model,
                                               Train(app, request, *reader, context, job));
                           });
}

TrainedModel WithResolvedRecipe(Recipe resolved, std::unique_ptr<Model> model) {
  if (resolved.parameters.contains("task"))
    resolved.parameters["task"] = model->signature().task->name;
  return {std::move(resolved), std::move(model)};
}

}  // namespace learnd
