#pragma once

#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "core/model/trained_model.h"
#include "tests/conformance/problems.h"

namespace learnd {

// A learner with its settings, and a problem to try it on.
struct Subject {
  const Catalog* catalog = nullptr;
  const CatalogEntry* entry = nullptr;
  Recipe recipe;
  Problem problem;

  Dataset Training(size_t rows = 400) const { return problem.make(rows, 1); }
  Dataset Holdout(size_t rows = 60) const { return problem.make(rows, 2); }

  absl::StatusOr<TrainedModel> Fit(const Dataset& data, FitContext& context) const;
  absl::StatusOr<TrainedModel> Fit(const Dataset& data) const;
  absl::StatusOr<TrainedModel> Start(const Dataset& sample) const;
  absl::StatusOr<TrainedModel> Reload(const TrainedModel& trained) const;
  // By how much `predictions` for `truth` beat the task's baseline in its main metric.
  absl::StatusOr<double> Gain(const Dataset& training, const Table& predictions,
                              const Dataset& truth) const;
};

// Something that every learner with certain capabilities must do.
struct Check {
  std::string name;
  // An error says what the learner did wrong.
  absl::Status (*run)(const Subject& subject) = nullptr;
  // Null means always.
  bool (*applies)(const Subject& subject) = nullptr;
  // Whether to run it with each choice of each parameter, and not only with the defaults.
  bool for_every_choice = false;
};

std::vector<Check> FittingChecks();
std::vector<Check> ServingChecks();
std::vector<Check> StateChecks();
std::vector<Check> OnlineChecks();
const std::vector<Check>& AllChecks();

// Runs `check`. An exception is a failure.
absl::Status RunCheck(const Check& check, const Subject& subject);

// For writing checks.

inline absl::Status Require(bool condition, absl::string_view failure) {
  return condition ? absl::OkStatus() : absl::InternalError(failure);
}
// Whether `status` tells a user that the request was at fault.
bool IsRefusal(const absl::Status& status);
// False for a step that only hands on cells, odd ones included.
inline bool Predicts(const Subject& subject) { return subject.problem.task->name != "transform"; }
absl::StatusOr<Table> Predict(const TrainedModel& trained, const Table& rows);
absl::StatusOr<Table> PredictForScoring(const TrainedModel& trained, const Table& rows);

// Every cell as text that keeps each bit, row after row.
std::vector<std::string> Cells(const Table& table);
// Every number in `table`, column after column.
std::vector<double> NumbersIn(const Table& table);
// Fails unless the numbers in the two tables are within `tolerance` of each other, relatively.
absl::Status RequireClose(const Table& a, const Table& b, double tolerance);
// Fails unless `outputs` has the task's columns, `rows` rows and no code outside its dictionary.
absl::Status RequireWellFormed(const Table& outputs, const Task& task, size_t rows);

// `data` with change(column) for each column that has no role.
Dataset ChangeFeatures(const Dataset& data, absl::FunctionRef<Column(const Column&)> change);
// `column` with change(row, value) for each value, if it holds numbers.
Column ChangeNumbers(const Column& column, absl::FunctionRef<double(size_t, double)> change);
// `column` with the cell of `row` missing.
Column Blank(const Column& column, size_t row);
Table Reversed(const Table& table);

}  // namespace learnd
