#include "server/app/training.h"

#include "core/catalog.h"
#include "core/data/groups.h"
#include "core/model/recipe_text.h"
#include "proto/table_bytes.h"
#include "server/app/model_admin.h"
#include "server/app/names.h"
#include "server/app/source_models.h"

namespace learnd {
namespace {

ColumnUse Overridden(ColumnUse stored, const ColumnUse& given) {
  for (const auto& [role, name] : given.roles) stored.roles[role] = name;
  for (const auto& [name, type] : given.types) stored.types[name] = type;
  stored.ignored.insert(stored.ignored.end(), given.ignored.begin(), given.ignored.end());
  return stored;
}

// On a few of the training rows, since some models take longer to predict than to fit.
void AddTrainingScores(const Model& model, const Dataset& data, Lineage& lineage) {
  const auto make_scorer = model.signature().task->make_scorer;
  if (make_scorer == nullptr) return;
  std::vector<uint32_t> rows(std::min<size_t>(data.table.rows(), 300));
  const bool grouped = !GroupColumn(model.signature().roles).empty();
  for (size_t i = 0; i < rows.size(); ++i)
    rows[i] = grouped ? i : i * data.table.rows() / rows.size();
  const Dataset sample{data.table.Select(std::move(rows)), data.use};
  PredictContext context{.for_scoring = true};
  const absl::StatusOr<Table> output = model.Predict(sample.table, context);
  const std::unique_ptr<Scorer> scorer = make_scorer({});
  if (!output.ok() || !scorer->Add(*output, sample).ok()) return;
  const absl::StatusOr<Metrics> metrics = scorer->Result();
  if (!metrics.ok()) return;
  lineage.metrics = metrics->values;
  lineage.facts["scored_on"] = absl::StrCat(metrics->rows, " of its training rows");
}

absl::Status Train(App& app, const TrainingRequest& request, DataReader& reader,
                   JobContext& context, JobRecord& job) {
  RETURN_IF_ERROR(context.ReserveMemory(reader.record().bytes));
  Dataset data{.use = Overridden(reader.use(), request.columns)};
  ASSIGN_OR_RETURN(Lineage lineage, reader.Identify());
  ASSIGN_OR_RETURN(data.table, reader.ReadAll(context));

  Recipe recipe = request.recipe;
  if (recipe.learner.empty()) {
    ASSIGN_OR_RETURN(recipe, ChooseLearner(recipe, data, job.notes));
  }
  job.learner = recipe.learner;
  context.ReportLearner(job.learner);
  ASSIGN_OR_RETURN(recipe, app.catalog().Resolve(recipe));
  ASSIGN_OR_RETURN(const std::unique_ptr<Learner> learner, app.catalog().Create(recipe));
  SourceContext sources(context);
  RETURN_IF_ERROR(sources.Load(app, recipe));
  RETURN_IF_ERROR(context.ReserveMemory(data.table.MemoryBytes() + learner->EstimateMemory(data) +
                                        sources.EstimateMemory()));
  ASSIGN_OR_RETURN(FitResult fit, learner->Fit(data, sources));
  RETURN_IF_ERROR(context.CheckCancelled());

  context.ReportProgress("storing", 0);
  const TrainedModel trained = WithResolvedRecipe(std::move(recipe), std::move(fit.model));
  job.task = trained.model->signature().task->name;
  job.rows = fit.rows;
  AddTrainingScores(*trained.model, data, lineage);
  job.notes.insert(job.notes.begin(), fit.notes.begin(), fit.notes.end());
  const auto end_job = [&](Sql& sql, uint32_t version) -> absl::Status {
    job.version = version;
    ASSIGN_OR_RETURN(const ModelRecord model, FindModel(sql, request.model));
    if (model.head && request.live == LivePolicy::kUnspecified) {
      job.notes.emplace_back(
          "A stream started a live head meanwhile, and the bare name still means it.");
    }
    return context.Succeed(sql, job);
  };
  const absl::StatusOr<uint32_t> version =
      app.models().Add({request.model, trained, fit.rows, "trained",
                        request.live == LivePolicy::kReplace, end_job, lineage, request.actor});
  job.version = version.value_or(0);
  return version.status();
}

constexpr uint32_t kRequestFormat = 1;

std::string SaveRequest(const TrainingRequest& request, const DatasetRecord& data) {
  StateWriter state;
  state.Scalar<uint32_t>("request_format", kRequestFormat);
  SaveRecipe(request.recipe, state.Child("recipe"));
  state.Text("columns", SerializeColumnUse(request.columns));
  state.Scalar("live", static_cast<uint8_t>(request.live));
  state.Text("actor", request.actor);
  state.Text("data_name", data.name);
  state.Text("data_columns", data.column_use);
  state.Scalar<uint64_t>("data_blob", data.blob);
  state.Scalar<uint64_t>("data_rows", data.rows);
  state.Scalar<uint64_t>("data_bytes", data.bytes);
  return std::move(state).Finish();
}

absl::Status LoadRequest(absl::string_view bytes, TrainingRequest& request, DatasetRecord& data) {
  ASSIGN_OR_RETURN(const StateReader state, StateReader::Open(bytes));
  RETURN_IF_ERROR(state.RequireVersion("request_format", kRequestFormat));
  ASSIGN_OR_RETURN(request.recipe, LoadRecipe(state.Child("recipe")));
  ASSIGN_OR_RETURN(const std::string columns, state.Text("columns"));
  ASSIGN_OR_RETURN(request.columns, ParseColumnUse(columns));
  ASSIGN_OR_RETURN(const uint8_t live, state.Scalar<uint8_t>("live"));
  request.live = static_cast<LivePolicy>(live);
  ASSIGN_OR_RETURN(request.actor, state.Text("actor"));
  ASSIGN_OR_RETURN(data.name, state.Text("data_name"));
  ASSIGN_OR_RETURN(data.column_use, state.Text("data_columns"));
  ASSIGN_OR_RETURN(data.blob, state.Scalar<uint64_t>("data_blob"));
  ASSIGN_OR_RETURN(data.rows, state.Scalar<uint64_t>("data_rows"));
  ASSIGN_OR_RETURN(data.bytes, state.Scalar<uint64_t>("data_bytes"));
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<uint64_t> StartTraining(App& app, const Caller& caller, TrainingRequest request) {
  // First, so that a temporary upload is deleted whatever else is wrong.
  ASSIGN_OR_RETURN(const std::shared_ptr<DataReader> reader,
                   DataReader::Open(app, std::move(request.data)));
  RETURN_IF_ERROR(CheckNewVersion(app, request.model, request.live));
  request.actor = caller.name();
  ASSIGN_OR_RETURN(request.recipe, ExpandRecipe(request.recipe));
  if (!request.recipe.learner.empty()) {
    RETURN_IF_ERROR(app.catalog().Create(request.recipe).status());
    RETURN_IF_ERROR(PinSourceModels(app, caller, request.recipe));
  }
  if (app.database().shared()) {
    RETURN_IF_ERROR(AboutModel(request.model, reader->Share()));
    return app.jobs().Submit(
        request.model, request.recipe.learner,
        StoredRequest{SaveRequest(request, reader->record()), reader->temporary_blob()});
  }
  return app.jobs().Submit(request.model, request.recipe.learner,
                           [&app, request, reader](JobContext& context, JobRecord& job) {
                             return AboutModel(request.model,
                                               Train(app, request, *reader, context, job));
                           });
}

absl::Status RunStoredTraining(App& app, const std::string& request, JobContext& context,
                               JobRecord& job) {
  TrainingRequest training{.model = job.model};
  DatasetRecord data;
  RETURN_IF_ERROR(LoadRequest(request, training, data));
  ASSIGN_OR_RETURN(const auto reader, DataReader::Open(app, std::move(data)));
  return AboutModel(job.model, Train(app, training, *reader, context, job));
}

TrainedModel WithResolvedRecipe(Recipe resolved, std::unique_ptr<Model> model) {
  if (resolved.parameters.contains("task"))
    resolved.parameters["task"] = model->signature().task->name;
  return {std::move(resolved), std::move(model)};
}

}  // namespace learnd
