#include "core/evaluate/trials.h"

#include <nlohmann/json.hpp>

#include "core/evaluate/outputs.h"
#include "core/evaluate/tasks.h"
#include "core/evaluate/truth.h"
#include "core/features/supervised.h"
#include "core/model/inner_context.h"

namespace learnd {
namespace {

constexpr size_t kMostTrainingRowsScored = 5000;

class TrialContext final : public InnerContext {
 public:
  TrialContext(const FitContext& outer, double deadline, const TrialOffer* offer, size_t trial)
      : InnerContext(outer), deadline_(deadline), offer_(offer), trial_(trial) {}

  absl::Status CheckCancelled() const override {
    RETURN_IF_ERROR(InnerContext::CheckCancelled());
    if (offer_ != nullptr && offer_->Find(trial_) != nullptr) return absl::CancelledError("helped");
    if (std::isinf(deadline_) || Seconds() < deadline_) return absl::OkStatus();
    return absl::DeadlineExceededError("there was no time for it");
  }

 private:
  const double deadline_;
  const TrialOffer* const offer_;
  const size_t trial_;
};

// A fit reads its numbers many times, and does so fastest when they lie in order.
Table Gathered(const Table& table) {
  std::vector<NamedColumn> columns(table.columns().begin(), table.columns().end());
  for (auto& [name, column] : columns) {
    if (column.type() == ColumnType::kNumber) column = Column::Numbers(column.numbers());
    if (column.type() == ColumnType::kVector) {
      column = Column::Vectors(column.numbers(), column.width(), column.element_names());
    }
  }
  return Table(std::move(columns));
}

// Repeats become weights, or a learner that holds out rows of its own would test on copies.
absl::StatusOr<Dataset> SelectRows(Dataset data, const RowSet& rows) {
  if (std::ranges::adjacent_find(rows) == rows.end()) {
    if (rows.size() < data.table.rows()) data.table = Gathered(data.table.Select(rows));
    return data;
  }
  ASSIGN_OR_RETURN(const std::vector<double> given, RowWeights(data));
  std::vector<uint32_t> distinct;
  std::vector<double> weights;
  for (const uint32_t row : rows) {
    if (distinct.empty() || distinct.back() != row) {
      distinct.push_back(row);
      weights.push_back(0);
    }
    weights.back() += given.empty() ? 1 : given[row];
  }
  std::string& name = data.use.roles[kWeightRole];
  while (given.empty() && (name.empty() || data.table.Find(name) != nullptr)) name += "#";
  data.table = WithNamedColumn(Gathered(data.table.Select(std::move(distinct))), name,
                               Column::Numbers(Buffer<double>(std::move(weights))));
  return data;
}

absl::StatusOr<Table> PredictAllLabels(const Model& model, const Table& rows, const Strings& labels,
                                       const FitContext& context) {
  ASSIGN_OR_RETURN(Table outputs, PredictInParallel(model, rows, context));
  if (labels.empty() || outputs.Find(kProbabilitiesColumn)->width() >= labels.size())
    return outputs;
  ASSIGN_OR_RETURN(std::vector<double> widened, OutputNumbers(outputs, labels));
  return WithNamedColumn(
      outputs, kProbabilitiesColumn,
      Column::Vectors(Buffer<double>(std::move(widened)), labels.size(), labels));
}

absl::Status Run(const Dataset& data, const TrialPlan& plan, const Trial& trial,
                 const Catalog& catalog, FitContext& context, TrialResult& result) {
  RETURN_IF_ERROR(context.CheckCancelled());
  ASSIGN_OR_RETURN(const std::unique_ptr<Learner> learner, catalog.Create(trial.recipe));
  ASSIGN_OR_RETURN(const Dataset training,
                   SelectRows(DataFor(trial.recipe, data), trial.split.Training()));
  ASSIGN_OR_RETURN(FitResult fit, learner->Fit(training, context));
  const Model& model = *fit.model;
  result.training_rows = fit.rows;
  result.notes = std::move(fit.notes);
  if (plan.keeps_coefficients) {
    Json description = model.Describe();
    if (description.contains("steps")) description = Json(description["steps"].back());
    result.coefficients = description.value("coefficients", Json())
                              .dump(-1, ' ', false, Json::error_handler_t::replace);
  }

  Dataset truth = {.use = data.use};
  for (const auto& [role, field] : model.signature().roles) {
    if (data.table.Find(field.name) != nullptr) truth.use.roles[role] = field.name;
  }
  const auto score = [&](std::vector<Metric>& metrics) -> absl::StatusOr<Table> {
    ASSIGN_OR_RETURN(Table outputs, PredictAllLabels(model, truth.table, plan.labels, context));
    const auto scorer =
        model.signature().task->make_scorer({.positive_label = plan.positive_label});
    RETURN_IF_ERROR(scorer->Add(outputs, truth));
    absl::StatusOr<Metrics> scored = scorer->Result();
    if (scored.status() == NothingToScoreError()) return outputs;
    RETURN_IF_ERROR(scored.status());
    metrics = std::move(scored->values);
    return outputs;
  };
  if (!trial.split.held_out.empty()) {
    truth.table = data.table.Select(trial.split.held_out);
    ASSIGN_OR_RETURN(const Table predictions, score(result.held_out));
    if (plan.keeps_predictions) result.predictions = predictions;
  }
  if (!plan.scores_training) return absl::OkStatus();
  std::vector<uint32_t> some(std::min(training.table.rows(), kMostTrainingRowsScored));
  for (size_t i = 0; i < some.size(); ++i) some[i] = i * training.table.rows() / some.size();
  truth.table = training.table.Select(std::move(some));
  return score(result.training).status();
}

}  // namespace

Dataset DataFor(const Recipe& recipe, Dataset data) {
  if (recipe.parameters.contains(SplitParameter().name)) return data;
  return WithoutSplitRoles(std::move(data));
}

TrialResult RunTrial(const Dataset& data, const TrialPlan& plan, size_t trial,
                     const Catalog& catalog, const FitContext& context) {
  InnerContext inner(context);
  TrialResult result;
  const double start = context.Seconds();
  result.status = Run(data, plan, plan.trials[trial], catalog, inner, result);
  result.seconds = context.Seconds() - start;
  return result;
}

absl::StatusOr<std::vector<TrialResult>> RunTrials(const Dataset& data, const TrialPlan& plan,
                                                   const Catalog& catalog, FitContext& context,
                                                   absl::string_view stage) {
  const bool shares = context.helpers() != nullptr && plan.trials.size() > 1;
  const std::unique_ptr<TrialOffer> offer = shares ? context.helpers()->Offer(data, plan) : nullptr;
  std::vector<TrialResult> results(plan.trials.size());
  RETURN_IF_ERROR(ForEachFit(results.size(), TrialsAtOnce(data), context, stage, [&](size_t i) {
    results[i] =
        RunTrial(data, plan, i, catalog, TrialContext(context, plan.deadline, offer.get(), i));
    if (offer != nullptr && offer->Find(i) != nullptr) results[i] = *offer->Find(i);
    return context.CheckCancelled();
  }));
  return results;
}

size_t TrialsAtOnce(const Dataset& data) {
  constexpr size_t kDataBytesAtOnce = size_t{1} << 29;
  return std::clamp<size_t>(kDataBytesAtOnce / (data.table.MemoryBytes() + 1), 1, ThreadCount());
}

size_t EstimateTrialMemory(const Dataset& data, size_t fit_bytes) {
  constexpr size_t kCopiesOfOutputs = 4;
  const Column* target = data.role(kTargetRole);
  const bool classifies = target != nullptr && InferTask(data, Extent::kWhole).value_or(nullptr) ==
                                                   &ClassificationTask();
  const size_t numbers = 4 + (classifies ? CountLabels(data, Parameters()) : 1);
  return TrialsAtOnce(data) * (data.table.MemoryBytes() + fit_bytes) +
         kCopiesOfOutputs * data.table.rows() * numbers * sizeof(double);
}

}  // namespace learnd
