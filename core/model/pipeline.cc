#include "core/model/pipeline.h"

#include <nlohmann/json.hpp>

#include "core/data/concatenate.h"
#include "core/data/groups.h"
#include "core/math/cancellable.h"
#include "core/model/basic_model.h"

namespace learnd {
namespace {

constexpr char kName[] = "pipeline";

// What `step` hands on for `rows`.
absl::StatusOr<Table> Apply(const Model& step, const Table& rows, PredictContext& context) {
  PredictContext plain{.entropy = context.entropy};
  ASSIGN_OR_RETURN(const Table all, step.Predict(rows, plain));
  context.unseen_categories += plain.unseen_categories;
  const std::vector<std::string>& wanted = step.signature().task->outputs;
  std::vector<NamedColumn> outputs(all.columns().begin(), all.columns().end());
  std::erase_if(outputs, [&](const NamedColumn& named) {
    return !wanted.empty() && !std::ranges::contains(wanted, named.name);
  });
  return Table(std::move(outputs));
}

// `outputs`, and those other columns of `rows` that `keeps` chooses.
Table Beside(const Table& outputs, const Table& rows,
             absl::FunctionRef<bool(const std::string&)> keeps) {
  std::vector<NamedColumn> columns(outputs.columns().begin(), outputs.columns().end());
  for (const NamedColumn& named : rows.columns()) {
    if (outputs.Find(named.name) == nullptr && keeps(named.name)) columns.push_back(named);
  }
  return Table(std::move(columns));
}

class PipelineModel final : public BasicModel<Model> {
 public:
  PipelineModel(Signature signature, std::vector<std::unique_ptr<Model>> steps)
      : BasicModel(kName, std::move(signature)), steps_(std::move(steps)) {}

  static absl::StatusOr<std::unique_ptr<Model>> Load(const StateReader& state,
                                                     const Catalog& catalog) {
    ASSIGN_OR_RETURN(Signature signature, catalog.LoadSignature(state.Child("signature")));
    ASSIGN_OR_RETURN(const uint32_t count, state.Scalar<uint32_t>("steps"));
    std::vector<std::unique_ptr<Model>> steps;
    while (steps.size() < count) {
      ASSIGN_OR_RETURN(std::unique_ptr<Model> step,
                       catalog.LoadModel(state.Child(absl::StrCat(steps.size()))));
      steps.push_back(std::move(step));
    }
    if (steps.empty() || steps.back()->signature().task != signature.task)
      return state.Damaged("its last step does not do its task");
    return ChainModels(std::move(steps), std::move(signature.inputs));
  }

  absl::StatusOr<Table> Predict(const Table& rows, PredictContext& context) const override {
    Table table = rows;
    for (const auto& step : std::span(steps_).first(steps_.size() - 1)) {
      ASSIGN_OR_RETURN(const Table outputs, Apply(*step, table, context));
      table = Beside(outputs, table, [](const std::string& /*name*/) { return true; });
    }
    return steps_.back()->Predict(table, context);
  }

  // The last step comes first in line for the room.
  Json Describe() const override {
    Json steps(steps_.size(), Json());
    size_t bytes = 0;
    for (size_t i = steps_.size(); i-- > 0;) {
      const Json own = steps_[i]->Describe();
      bytes += own.dump(-1, ' ', false, Json::error_handler_t::replace).size();
      steps[i] = {{"learner", std::string(steps_[i]->kind())}};
      steps[i].update(bytes < 2'900'000 ? own : Json{{"omitted", true}});
    }
    return {{"steps", steps}};
  }

  size_t WorkPerRow() const override {
    size_t work = 0;
    for (const auto& step : steps_) work += step->WorkPerRow();
    return work;
  }
  size_t MemoryBytes() const override {
    size_t bytes = sizeof(*this);
    for (const auto& step : steps_) bytes += step->MemoryBytes();
    return bytes;
  }

 private:
  void SaveParts(StateWriter& state) const override {
    state.Scalar<uint32_t>("steps", steps_.size());
    for (size_t i = 0; i < steps_.size(); ++i) SaveModel(*steps_[i], state.Child(absl::StrCat(i)));
  }

  const std::vector<std::unique_ptr<Model>> steps_;
};

class Pipeline final : public Learner {
 public:
  Pipeline(const Parameters& parameters, Learners steps)
      : keeps_inputs_(parameters.Flag("keep_inputs")), steps_(std::move(steps)) {}

  absl::StatusOr<FitResult> Fit(const Dataset& given, FitContext& context) const override {
    FitResult result;
    ASSIGN_OR_RETURN(Dataset data, WithoutWeightlessRows(given));
    std::vector<std::unique_ptr<Model>> models;
    std::vector<std::string> made;
    Schema inputs;
    for (const auto& step : steps_) {
      const bool last = &step == &steps_.back();
      absl::StatusOr<FitResult> fit = step->Fit(last ? data : WithOnlyTarget(data), context);
      RETURN_IF_ERROR(WithContext(absl::StrCat("step ", models.size() + 1), fit.status()));
      std::ranges::move(fit->notes, std::back_inserter(result.notes));
      result.rows = fit->rows;
      const Model& model = *models.emplace_back(std::move(fit->model));
      if (!GroupColumn(model.signature().roles).empty())
        return Invalid("a step needs its sequences or baskets as lists");
      for (const Field& input : model.signature().inputs) {
        if (!std::ranges::contains(made, input.name) &&
            !std::ranges::contains(inputs, input.name, &Field::name))
          inputs.push_back(input);
      }
      if (!last) RETURN_IF_ERROR(Advance(model, context, data, made));
    }
    result.model = ChainModels(std::move(models), std::move(inputs));
    return result;
  }

  size_t EstimateMemory(const Dataset& data) const override {
    size_t most = 0;
    for (const auto& step : steps_) most = std::max(most, step->EstimateMemory(data));
    return most + 2 * data.table.MemoryBytes();
  }

 private:
  // The earlier steps are not given the weights, but must not learn from these rows.
  static absl::StatusOr<Dataset> WithoutWeightlessRows(Dataset data) {
    const Column* weights = data.role(kWeightRole);
    if (weights == nullptr || weights->type() != ColumnType::kNumber) return data;
    std::vector<uint32_t> kept;
    for (size_t row = 0; row < weights->rows(); ++row) {
      if (weights->number(row) != 0) kept.push_back(row);
    }
    if (kept.size() < weights->rows()) data.table = data.table.Select(std::move(kept));
    return data;
  }

  static Dataset WithOnlyTarget(Dataset data) {
    std::erase_if(data.use.roles, [&](const auto& role) {
      if (role.first != kTargetRole) data.use.ignored.push_back(role.second);
      return role.first != kTargetRole;
    });
    return data;
  }

  // Makes `data` what the step after `model` learns from, and adds the new names to `made`.
  absl::Status Advance(const Model& model, const FitContext& context, Dataset& data,
                       std::vector<std::string>& made) const {
    constexpr size_t kRun = 1024;
    std::vector<Table> parts((data.table.rows() + kRun - 1) / kRun);
    RETURN_IF_ERROR(
        TryInRuns(data.table.rows(), kRun, context, [&](size_t begin, size_t end) -> absl::Status {
          PredictContext unused;
          ASSIGN_OR_RETURN(parts[begin / kRun], Apply(model, data.table.Slice(begin, end), unused));
          return absl::OkStatus();
        }));
    ASSIGN_OR_RETURN(const Table outputs, Concatenate(parts));
    const auto has_role = [&](const std::string& name) {
      return std::ranges::any_of(data.use.roles,
                                 [&](const auto& role) { return role.second == name; });
    };
    for (const NamedColumn& named : outputs.columns()) {
      if (has_role(named.name))
        return Invalid("a step's output ", Quoted(named.name),
                       " has the name of a column with a role; rename that");
      made.push_back(named.name);
    }
    data.table = Beside(outputs, data.table, [&](const std::string& name) {
      return has_role(name) || (keeps_inputs_ && !std::ranges::contains(data.use.ignored, name));
    });
    data.use.ignored.clear();
    std::erase_if(data.use.types,
                  [&](const auto& type) { return data.table.Find(type.first) == nullptr; });
    for (const auto& [name, column] : outputs.columns()) data.use.types[name] = column.type();
    return absl::OkStatus();
  }

  const bool keeps_inputs_;
  const Learners steps_;
};

}  // namespace

std::unique_ptr<Model> ChainModels(std::vector<std::unique_ptr<Model>> steps, Schema inputs) {
  Signature signature = steps.back()->signature();
  signature.inputs = std::move(inputs);
  return std::make_unique<PipelineModel>(std::move(signature), std::move(steps));
}

CatalogEntry PipelineEntry(std::vector<const Task*> tasks) {
  return {.name = kName,
          .summary = "Fits its children in turn, each to the outputs of the one before.",
          .tasks = std::move(tasks),
          .has_children = true,
          .parameters =
              {{"keep_inputs", ParameterSpec::Type::kFlag, "false",
                "Gives each step the columns that the one before had, as well as its outputs."}},
          .create = [](const Parameters& parameters,
                       Learners steps) -> absl::StatusOr<std::unique_ptr<Learner>> {
            return std::make_unique<Pipeline>(parameters, std::move(steps));
          },
          .load = PipelineModel::Load,
          .doers = CatalogEntry::Doers::kLast};
}

}  // namespace learnd
