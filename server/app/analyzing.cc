#include "server/app/analyzing.h"

#include "core/data/column_use.h"
#include "core/evaluate/analysis.h"
#include "core/model/chain.h"
#include "server/app/model_admin.h"
#include "server/app/shared_trials.h"
#include "server/app/source_models.h"
#include "server/app/training.h"

namespace learnd {
namespace {

using Subject = Analysis::Subject;

// The columns take the parts that they have in the model, but for the roles that `data` gives.
void AdoptColumns(const Signature& signature, Dataset& data) {
  for (const Task::Role& role : signature.task->roles) {
    const auto own = signature.roles.find(role.name);
    if (own != signature.roles.end() && data.table.Find(own->second.name) != nullptr) {
      data.use.roles.emplace(role.name, own->second.name);
    }
  }
  std::map<absl::string_view, ColumnType> inputs;
  for (const Field& input : signature.inputs) inputs[input.name] = input.type;
  for (const auto& [name, column] : data.table.columns()) {
    if (const auto input = inputs.find(name); input != inputs.end()) {
      if (input->second <= ColumnType::kText) data.use.types.emplace(name, input->second);
    } else if (!std::ranges::contains(std::views::values(data.use.roles), name)) {
      data.use.ignored.push_back(name);
    }
  }
}

absl::StatusOr<bool> WasFittedOn(App& app, const std::string& ref, const Model& model,
                                 const Dataset& data) {
  ASSIGN_OR_RETURN(ModelDetails details, GetModel(app, ref));
  const std::string digest = TargetDigest(model, data);
  return details.lineage && !digest.empty() && details.lineage->facts[kTargetDigestFact] == digest;
}

}  // namespace

absl::StatusOr<uint64_t> StartAnalysis(App& app, const Caller& caller, JobRequest request) {
  // First, so that a temporary upload is deleted whatever else is wrong.
  ASSIGN_OR_RETURN(const std::shared_ptr<DataReader> reader,
                   DataReader::Open(app, std::move(request.data)));
  ASSIGN_OR_RETURN(const Analysis* analysis, FindAnalysis(request.analysis));
  RETURN_IF_ERROR(WithContext(analysis->name,
                              Parameters::Resolve(analysis->options, request.options).status()));
  request.actor = caller.name();
  if (request.recipe != Recipe()) {
    if (analysis->subject != Subject::kRecipe) return Invalid(analysis->name, " takes no recipe");
    if (!request.model.empty()) return Invalid("name a model or a recipe, not both");
  }
  if (!request.model.empty()) {
    RETURN_IF_ERROR(PinModel(app, caller, request.model));
  } else if (analysis->subject == Subject::kModel) {
    return Invalid(analysis->name, " needs a model");
  } else if (analysis->subject == Subject::kRecipe) {
    ASSIGN_OR_RETURN(request.recipe, AdmitRecipe(app, caller, request.recipe));
  }
  return SubmitJob(app, request, reader);
}

absl::Status RunAnalysis(App& app, const JobRequest& request, DataReader& reader,
                         JobContext& context, JobRecord& job) {
  ASSIGN_OR_RETURN(const Analysis* analysis, FindAnalysis(request.analysis));
  Dataset data{.use = Overlaid(reader.use(), request.columns)};
  ASSIGN_OR_RETURN(data.table, reader.ReadAll(context));
  SharedTrials helpers(app, job.id, reader, data);
  SourceContext sources(context, helpers.IfShared());
  Question question = {.data = data,
                       .recipe = request.recipe,
                       .catalog = app.catalog(),
                       .context = sources,
                       .notes = job.notes};
  ASSIGN_OR_RETURN(question.options, Parameters::Resolve(analysis->options, request.options));

  TrainedModel stored;
  size_t fit_bytes = data.table.MemoryBytes();
  if (!request.model.empty()) {
    ASSIGN_OR_RETURN(stored, CopyModel(app, request.model));
    question.model = stored.model.get();
    if (stored.model->kind() != kChainKind) {
      question.recipe = stored.recipe;
    } else if (analysis->name == "cv" || analysis->name == "tune") {
      return Invalid("a chain cannot be fitted again; ", analysis->name, " each of its stages");
    }
    AdoptColumns(stored.model->signature(), data);
    ASSIGN_OR_RETURN(question.model_saw_data, WasFittedOn(app, request.model, *stored.model, data));
  }
  if (analysis->subject == Subject::kRecipe && !question.recipe.learner.empty()) {
    ASSIGN_OR_RETURN(question.recipe, app.catalog().Resolve(question.recipe));
    ASSIGN_OR_RETURN(const auto learner, app.catalog().Create(question.recipe));
    RETURN_IF_ERROR(sources.Load(app, question.recipe));
    fit_bytes = learner->EstimateMemory(DataFor(question.recipe, data)) + sources.EstimateMemory();
  }
  const size_t bytes = data.table.MemoryBytes() + EstimateTrialMemory(data, fit_bytes);
  RETURN_IF_ERROR(context.ReserveMemory(bytes));
  helpers.SetMemory(bytes);

  ASSIGN_OR_RETURN(const Json answer, analysis->answer(question));
  std::string findings = answer.dump(-1, ' ', false, Json::error_handler_t::replace);
  RETURN_IF_ERROR(CheckFindings(findings));
  job.findings = std::move(findings);
  job.task = answer.value("task", "");
  job.rows = data.table.rows();
  return context.CheckCancelled();
}

}  // namespace learnd
