#include "server/app/training.h"

#include "core/catalog.h"
#include "core/data/column_use.h"
#include "core/data/convert.h"
#include "core/data/groups.h"
#include "core/model/recipe_text.h"
#include "server/app/model_admin.h"
#include "server/app/shared_trials.h"
#include "server/app/source_models.h"

namespace learnd {
namespace {

std::vector<uint32_t> SpreadRows(size_t rows, size_t most) {
  std::vector<uint32_t> chosen(std::min(rows, most));
  for (size_t i = 0; i < chosen.size(); ++i) chosen[i] = i * rows / chosen.size();
  return chosen;
}

// On a few of the training rows, since some models take longer to predict than to fit.
void AddTrainingScores(const Model& model, const Dataset& data, Lineage& lineage) {
  const auto make_scorer = model.signature().task->make_scorer;
  if (make_scorer == nullptr) return;
  constexpr size_t kRows = 300;
  const size_t rows = data.table.rows();
  const bool grouped = !GroupColumn(model.signature().roles).empty();
  const Dataset sample{data.table.Select(SpreadRows(grouped ? std::min(rows, kRows) : rows, kRows)),
                       data.use};
  PredictContext context{.for_scoring = true};
  const absl::StatusOr<Table> output = model.Predict(sample.table, context);
  const std::unique_ptr<Scorer> scorer = make_scorer({});
  if (!output.ok() || !scorer->Add(*output, sample).ok()) return;
  const absl::StatusOr<Metrics> metrics = scorer->Result();
  if (!metrics.ok()) return;
  lineage.metrics = metrics->values;
  lineage.facts["scored_on"] = absl::StrCat(metrics->rows, " of its training rows");
}

}  // namespace

absl::Status RunTraining(App& app, const JobRequest& request, DataReader& reader,
                         JobContext& context, JobRecord& job) {
  Dataset data{.use = Overlaid(reader.use(), request.columns)};
  ASSIGN_OR_RETURN(Lineage lineage, reader.Identify());
  ASSIGN_OR_RETURN(data.table, reader.ReadAll(context));

  ASSIGN_OR_RETURN(Recipe recipe, app.catalog().Resolve(request.recipe));
  ASSIGN_OR_RETURN(const std::unique_ptr<Learner> learner, app.catalog().Create(recipe));
  SharedTrials helpers(app, job.id, reader, data);
  SourceContext sources(context, helpers.IfShared());
  RETURN_IF_ERROR(sources.Load(app, recipe));
  const size_t bytes =
      data.table.MemoryBytes() + learner->EstimateMemory(data) + sources.EstimateMemory();
  RETURN_IF_ERROR(context.ReserveMemory(bytes));
  helpers.SetMemory(bytes);
  ASSIGN_OR_RETURN(FitResult fit, learner->Fit(data, sources));
  RETURN_IF_ERROR(CheckFindings(fit.findings));
  RETURN_IF_ERROR(context.CheckCancelled());

  context.ReportProgress("storing", 0);
  const TrainedModel trained = WithResolvedRecipe(std::move(recipe), std::move(fit.model));
  job.task = trained.model->signature().task->name;
  job.rows = fit.rows;
  AddTrainingScores(*trained.model, data, lineage);
  if (std::string digest = TargetDigest(*trained.model, data); !digest.empty()) {
    lineage.facts[kTargetDigestFact] = std::move(digest);
  }
  job.notes = std::move(fit.notes);
  job.findings = std::move(fit.findings);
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

absl::StatusOr<uint64_t> StartTraining(App& app, const Caller& caller, JobRequest request) {
  // First, so that a temporary upload is deleted whatever else is wrong.
  ASSIGN_OR_RETURN(const std::shared_ptr<DataReader> reader,
                   DataReader::Open(app, std::move(request.data)));
  RETURN_IF_ERROR(CheckNewVersion(app, request.model, request.live));
  request.actor = caller.name();
  ASSIGN_OR_RETURN(request.recipe, AdmitRecipe(app, caller, request.recipe));
  return SubmitJob(app, request, reader);
}

absl::StatusOr<Recipe> AdmitRecipe(App& app, const Caller& caller, const Recipe& recipe) {
  ASSIGN_OR_RETURN(Recipe expanded, ExpandRecipe(recipe));
  if (expanded.learner.empty()) expanded.learner = kDefaultLearner;
  RETURN_IF_ERROR(app.catalog().Create(expanded).status());
  RETURN_IF_ERROR(PinSourceModels(app, caller, expanded));
  return expanded;
}

std::string TargetDigest(const Model& model, const Dataset& data) {
  const auto field = model.signature().roles.find(kTargetRole);
  const Column* target = data.role(kTargetRole);
  if (field == model.signature().roles.end() || target == nullptr) return "";
  const absl::StatusOr<Column> sample =
      Convert(target->Select(SpreadRows(target->rows(), 1000)), field->second);
  if (!sample.ok()) return "";
  std::string cells = absl::StrCat(target->rows());
  for (size_t row = 0; row < sample->rows() && sample->type() <= ColumnType::kText; ++row) {
    if (sample->type() == ColumnType::kNumber) {
      absl::StrAppend(&cells, "\n", sample->number(row));
    } else {
      absl::StrAppend(&cells, "\n", sample->text(row));
    }
  }
  return DigestText(Checksum(cells));
}

TrainedModel WithResolvedRecipe(Recipe resolved, std::unique_ptr<Model> model) {
  if (resolved.parameters.contains("task"))
    resolved.parameters["task"] = model->signature().task->name;
  return {std::move(resolved), std::move(model)};
}

}  // namespace learnd
