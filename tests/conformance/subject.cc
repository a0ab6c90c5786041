#include "tests/conformance/subject.h"

#include <algorithm>
#include <cmath>
#include <exception>

#include "absl/strings/str_format.h"
#include "core/data/concatenate.h"
#include "tests/support/status.h"

namespace learnd {
namespace {

void AppendCell(const Column& column, size_t row, std::string& text) {
  switch (column.type()) {
    case ColumnType::kNumber:
    case ColumnType::kVector:
      for (size_t i = 0; i < column.width(); ++i) {
        if (!column.element_names().empty()) text += column.element_names()[i];
        absl::StrAppendFormat(&text, " %a,", column.number(row, i));
      }
      break;
    case ColumnType::kSparse:
      for (size_t i = 0; i < column.sparse(row).indices.size(); ++i) {
        absl::StrAppendFormat(&text, "%d:%a,", column.sparse(row).indices[i],
                              column.sparse(row).values[i]);
      }
      break;
    case ColumnType::kList:
      for (size_t i = 0; i < column.list(row).rows(); ++i) AppendCell(column.list(row), i, text);
      break;
    default:
      absl::StrAppend(&text, column.text(row), ",");
  }
}

void AppendNumbers(const Column& column, std::vector<double>& numbers) {
  const bool numeric = column.type() == ColumnType::kNumber || column.type() == ColumnType::kVector;
  for (size_t row = 0; row < column.rows(); ++row) {
    if (column.type() == ColumnType::kList) AppendNumbers(column.list(row), numbers);
    for (size_t i = 0; numeric && i < column.width(); ++i) numbers.push_back(column.number(row, i));
  }
}

absl::StatusOr<double> MainMetric(const Task& task, const Table& predictions,
                                  const Dataset& truth) {
  const std::unique_ptr<Scorer> scorer = task.make_scorer({});
  RETURN_IF_ERROR(scorer->Add(predictions, truth));
  ASSIGN_OR_RETURN(const Metrics metrics, scorer->Result());
  const auto found = std::ranges::find(metrics.values, task.main_metric, &Metric::name);
  RETURN_IF_ERROR(Require(found != metrics.values.end(), "the main metric is not reported"));
  return found->value;
}

}  // namespace

absl::StatusOr<TrainedModel> Subject::Fit(const Dataset& data, FitContext& context) const {
  ASSIGN_OR_RETURN(const auto learner, catalog->Create(recipe));
  ASSIGN_OR_RETURN(FitResult result, learner->Fit(data, context));
  return TrainedModel{*catalog->Resolve(recipe), std::move(result.model)};
}

absl::StatusOr<TrainedModel> Subject::Fit(const Dataset& data) const {
  FitContext context;
  return Fit(data, context);
}

absl::StatusOr<TrainedModel> Subject::Start(const Dataset& sample) const {
  ASSIGN_OR_RETURN(const auto learner, catalog->Create(recipe));
  ASSIGN_OR_RETURN(FitResult result, learner->Start(sample));
  RETURN_IF_ERROR(Require(result.model->online() != nullptr, "Start gave no online model"));
  return TrainedModel{*catalog->Resolve(recipe), std::move(result.model)};
}

absl::StatusOr<TrainedModel> Subject::Reload(const TrainedModel& trained) const {
  return DecodeModel(Encode(trained), *catalog);
}

absl::StatusOr<double> Subject::Gain(const Dataset& training, const Table& predictions,
                                     const Dataset& truth) const {
  const Task& task = *problem.task;
  ASSIGN_OR_RETURN(const Table trivial, task.baseline(training, truth.table));
  ASSIGN_OR_RETURN(const double baseline, MainMetric(task, trivial, truth));
  ASSIGN_OR_RETURN(const double score, MainMetric(task, predictions, truth));
  const double gain = task.higher_is_better ? score - baseline : baseline - score;
  return baseline == 0 ? gain : gain / std::abs(baseline);
}

const std::vector<Check>& AllChecks() {
  static const std::vector<Check> checks = [] {
    std::vector<Check> all;
    for (const auto& group : {FittingChecks(), ServingChecks(), StateChecks(), OnlineChecks()}) {
      all.insert(all.end(), group.begin(), group.end());
    }
    return all;
  }();
  return checks;
}

absl::Status RunCheck(const Check& check, const Subject& subject) {
  try {
    return check.run(subject);
  } catch (const std::exception& thrown) {
    return absl::InternalError(absl::StrCat("an exception was thrown: ", thrown.what()));
  }
}

bool IsRefusal(const absl::Status& status) {
  return (absl::IsInvalidArgument(status) || absl::IsFailedPrecondition(status) ||
          absl::IsResourceExhausted(status)) &&
         !status.message().empty();
}

absl::StatusOr<Table> Predict(const TrainedModel& trained, const Table& rows) {
  PredictContext context;
  return trained.model->Predict(rows, context);
}

absl::StatusOr<Table> PredictForScoring(const TrainedModel& trained, const Table& rows) {
  PredictContext context{.for_scoring = true};
  return trained.model->Predict(rows, context);
}

std::vector<std::string> Cells(const Table& table) {
  std::vector<std::string> cells;
  for (size_t row = 0; row < table.rows(); ++row) {
    for (const NamedColumn& named : table.columns()) {
      AppendCell(named.column, row, cells.emplace_back(named.name + "="));
    }
  }
  return cells;
}

std::vector<double> NumbersIn(const Table& table) {
  std::vector<double> numbers;
  for (const NamedColumn& named : table.columns()) AppendNumbers(named.column, numbers);
  return numbers;
}

absl::Status RequireClose(const Table& a, const Table& b, double tolerance) {
  const std::vector<double> first = NumbersIn(a);
  const std::vector<double> second = NumbersIn(b);
  RETURN_IF_ERROR(Require(first.size() == second.size(), "the outputs differ in shape"));
  for (size_t i = 0; i < first.size(); ++i) {
    if (std::abs(first[i] - second[i]) <= tolerance * (1 + std::abs(first[i]))) continue;
    return absl::InternalError(absl::StrCat("an output of ", first[i], " became ", second[i]));
  }
  return absl::OkStatus();
}

absl::Status RequireWellFormed(const Table& outputs, const Task& task, size_t rows) {
  for (const std::string& name : task.outputs) {
    RETURN_IF_ERROR(Require(outputs.Find(name) != nullptr, "there is no output " + name));
  }
  for (const auto& [name, column] : outputs.columns()) {
    RETURN_IF_ERROR(Require(column.rows() == rows, name + " does not have a cell for each row"));
    for (size_t row = 0; column.type() == ColumnType::kCategory && row < rows; ++row) {
      const auto codes = static_cast<int32_t>(column.dictionary().size());
      RETURN_IF_ERROR(Require(column.code(row) >= kMissingCode && column.code(row) < codes,
                              "a code is outside its dictionary"));
    }
  }
  return absl::OkStatus();
}

Dataset ChangeFeatures(const Dataset& data, absl::FunctionRef<Column(const Column&)> change) {
  std::vector<NamedColumn> columns;
  for (const NamedColumn& named : data.table.columns()) {
    const bool has_role = std::ranges::any_of(
        data.use.roles, [&](const auto& role) { return role.second == named.name; });
    columns.push_back({named.name, has_role ? named.column : change(named.column)});
  }
  return {Table(columns), data.use};
}

Column ChangeNumbers(const Column& column, absl::FunctionRef<double(size_t, double)> change) {
  if (column.type() == ColumnType::kList) {
    std::vector<uint64_t> offsets;
    const Column items = column.Flatten(offsets);
    return Column::Lists(offsets, ChangeNumbers(items, change));
  }
  if (column.type() != ColumnType::kNumber && column.type() != ColumnType::kVector) return column;
  std::vector<double> values;
  AppendNumbers(column, values);
  for (size_t i = 0; i < values.size(); ++i) values[i] = change(i / column.width(), values[i]);
  if (column.type() == ColumnType::kNumber) return Column::Numbers(Buffer<double>(values));
  return Column::Vectors(Buffer<double>(values), column.width());
}

Column Blank(const Column& column, size_t row) {
  return Must(ConcatenateColumns(
      "blank", {column.Slice(0, row), Column::Missing(column.type(), 1, column.width()),
                column.Slice(row + 1, column.rows())}));
}

Table Reversed(const Table& table) {
  return Table({table.columns().rbegin(), table.columns().rend()});
}

}  // namespace learnd
