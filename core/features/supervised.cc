#include "core/features/supervised.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "absl/container/flat_hash_set.h"
#include "core/data/convert.h"
#include "core/evaluate/tasks.h"
#include "core/features/column_choice.h"

namespace learnd {
namespace {

absl::StatusOr<const Column*> Target(const Dataset& data) {
  const auto name = data.use.roles.find(kTargetRole);
  if (name == data.use.roles.end()) {
    return Invalid("no column is the target; name the one to predict with --target");
  }
  const Column* target = data.table.Find(name->second);
  if (target == nullptr) return AbsentColumnError(data.table, name->second);
  return target;
}

struct NumberSurvey {
  size_t count = 0;
  size_t distinct = 0;  // The survey stops once this passes `most`.
  bool whole = true;
};

NumberSurvey Survey(const Column& column, size_t most = kMostWholeNumberLabels) {
  NumberSurvey survey;
  // Labels are nearly always small whole numbers, which need no hashing.
  std::array<bool, 256> small = {};
  absl::flat_hash_set<double> others;
  for (size_t row = 0; row < column.rows() && survey.distinct <= most; ++row) {
    const double value = column.number(row);
    if (std::isnan(value)) continue;
    ++survey.count;
    if (value >= 0 && value < small.size() && value == static_cast<uint8_t>(value)) {
      survey.distinct += !std::exchange(small[static_cast<uint8_t>(value)], true);
    } else {
      survey.whole &= value == std::trunc(value);
      survey.distinct += others.insert(value).second;
    }
  }
  return survey;
}

absl::StatusOr<const Task*> ChooseTask(const Dataset& data, std::span<const Task* const> tasks,
                                       const Parameters& parameters, Extent extent) {
  if (tasks.size() == 1) return tasks[0];
  for (const Task* task : tasks) {
    if (parameters.Has("task") && parameters.Text("task") == task->name) return task;
  }
  if (parameters.Has("labels") && !parameters.List("labels").empty()) return &ClassificationTask();
  return InferTask(data, extent);
}

// A target that cannot be what the task predicts is nearly always a wrong choice of learner.
absl::Status CheckTarget(const Dataset& data, const Field& target, const Task& task) {
  const Column& column = *data.role(kTargetRole);
  if (&task == &RegressionTask()) {
    const absl::Status numeric = Convert(column, {target.name, ColumnType::kNumber}).status();
    return WithContext("regression needs a target of numbers", numeric);
  }
  if (target.type != ColumnType::kNumber) return absl::OkStatus();
  const NumberSurvey survey = Survey(column);
  if (survey.whole || survey.distinct <= kMostWholeNumberLabels) return absl::OkStatus();
  return Invalid("the target ", Quoted(target.name), " has fractions, not labels; use a learner ",
                 "for regression, or declare it with --type COLUMN=category");
}

}  // namespace

ParameterSpec TaskParameter(std::span<const Task* const> tasks) {
  ParameterSpec spec = {
      .name = "task",
      .type = ParameterSpec::Type::kChoice,
      .default_value = "auto",
      .help =
          tasks.size() == 1
              ? "The one task that this learner does."
              : "With auto, text or at most 20 whole numbers in the target mean classification.",
      .choices = {"auto"}};
  for (const Task* task : tasks) spec.choices.push_back(task->name);
  return spec;
}

ParameterSpec LabelsParameter() {
  return {.name = "labels",
          .type = ParameterSpec::Type::kText,
          .help = "Every label, separated by commas. A row with another label is refused."};
}

absl::StatusOr<const Task*> InferTask(const Dataset& data, Extent extent) {
  ASSIGN_OR_RETURN(const Column* column, Target(data));
  const std::string& name = data.use.roles.at(kTargetRole);
  const auto declared = data.use.types.find(name);
  const ColumnType type = declared == data.use.types.end() ? column->type() : declared->second;
  if (type != ColumnType::kNumber) return &ClassificationTask();
  ASSIGN_OR_RETURN(const Column numbers, Convert(*column, {name, ColumnType::kNumber}));
  const NumberSurvey survey = Survey(numbers);
  const size_t distinct = survey.distinct;
  if (!survey.whole || distinct > kMostWholeNumberLabels) return &RegressionTask();
  // Labels repeat, and there are at least two of them.
  if (extent == Extent::kPrefix &&
      (distinct < 2 || (distinct > 2 && 2 * distinct > survey.count))) {
    return Invalid("cannot tell from ", survey.count, " rows with ", distinct,
                   " distinct whole numbers whether the target ", Quoted(name),
                   " holds labels or amounts; use --set task=classification or task=regression");
  }
  return &ClassificationTask();
}

absl::StatusOr<Signature> ChooseSignature(const Dataset& data, std::span<const Task* const> tasks,
                                          const Parameters& parameters, Extent extent,
                                          std::vector<std::string>& notes) {
  if (data.table.rows() == 0) return Invalid("the data has no rows");
  RETURN_IF_ERROR(Target(data).status());
  ASSIGN_OR_RETURN(const Task* task, ChooseTask(data, tasks, parameters, extent));
  ASSIGN_OR_RETURN(Signature signature, ChooseColumns(data, *task, notes));
  for (auto& [role, field] : signature.roles) {
    if (role != kTargetRole || task == &RegressionTask()) {
      field = {field.name, ColumnType::kNumber};
    } else if (field.type != ColumnType::kNumber) {
      field = {field.name, ColumnType::kCategory};
    }
  }
  RETURN_IF_ERROR(CheckTarget(data, signature.roles.at(kTargetRole), *task));
  return signature;
}

size_t CountLabels(const Dataset& data, const Parameters& parameters) {
  size_t count = parameters.Has("labels") ? parameters.List("labels").size() : 0;
  if (const Column* target = data.role(kTargetRole); count == 0 && target != nullptr) {
    count =
        target->type() == ColumnType::kNumber
            ? Survey(*target, kMaxLabels).distinct
            : Convert(*target, {"", ColumnType::kCategory}).value_or(Column()).dictionary().size();
  }
  // With too many, the fit should be refused for its labels and not for its size.
  return count > kMaxLabels ? 1 : count;
}

bool LabelLess(absl::string_view a, absl::string_view b) {
  const auto key = [](absl::string_view label) {
    const std::optional<double> value = ParseNumber(label);
    const bool is_number = value && std::isfinite(*value);
    return std::tuple(!is_number, is_number ? *value : 0, label);
  };
  return key(a) < key(b);
}

Table ClassificationOutput(Buffer<int32_t> classes, Buffer<double> probabilities,
                           const Strings& labels) {
  std::vector<NamedColumn> columns;
  columns.reserve(2);
  columns.emplace_back(kPredictionColumn, Column::Categories(std::move(classes), labels));
  columns.emplace_back(kProbabilitiesColumn,
                       Column::Vectors(std::move(probabilities), labels.size(), labels));
  return Table(std::move(columns));
}

Table RegressionOutput(Buffer<double> values) {
  std::vector<NamedColumn> columns;
  columns.emplace_back(kPredictionColumn, Column::Numbers(std::move(values)));
  return Table(std::move(columns));
}

}  // namespace learnd
