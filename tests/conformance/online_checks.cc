#include <algorithm>
#include <cmath>

#include "core/math/random.h"
#include "tests/conformance/subject.h"
#include "tests/support/tables.h"

namespace learnd {
namespace {

absl::StatusOr<UpdateResult> Learn(const TrainedModel& trained, const Table& rows) {
  OnlineModel& model = *trained.model->online();
  ASSIGN_OR_RETURN(const Table features, model.Extract(rows));
  RETURN_IF_ERROR(Require(features.rows() == rows.rows(), "Extract changes the number of rows"));
  return model.Update(features);
}

// Compares one uninterrupted run with one cut at random rows, and reloaded there if `reload`.
absl::Status CompareWithCuts(const Subject& subject, bool reload) {
  const Dataset data = subject.Training(600);
  ASSIGN_OR_RETURN(const TrainedModel whole, subject.Start(data));
  RETURN_IF_ERROR(Learn(whole, data.table).status());
  ASSIGN_OR_RETURN(TrainedModel cut, subject.Start(data));
  ASSIGN_OR_RETURN(const Table features, cut.model->online()->Extract(data.table));
  Random random(5);
  for (size_t begin = 0, end = 0; begin < features.rows(); begin = end) {
    end = std::min(features.rows(), begin + random.Below(2 + begin / 4));
    if (reload) {
      ASSIGN_OR_RETURN(cut, subject.Reload(cut));
    }
    // The rows may be cut before they are extracted or after.
    RETURN_IF_ERROR(end % 2 == 0
                        ? Learn(cut, Reversed(data.table.Slice(begin, end))).status()
                        : cut.model->online()->Update(features.Slice(begin, end)).status());
  }
  return Require(Encode(cut) == Encode(whole), "the state differs from an uninterrupted run's");
}

absl::Status LearnsTheSameFromAnyBatches(const Subject& subject) {
  return CompareWithCuts(subject, false);
}

absl::Status ResumesExactly(const Subject& subject) { return CompareWithCuts(subject, true); }

// What Update reports for a row is what Predict said just before, without seeing the outcome.
absl::Status ScoresBeforeLearning(const Subject& subject) {
  const Dataset data = subject.Training(50);
  const Table rows = subject.Holdout().table;
  ASSIGN_OR_RETURN(const TrainedModel by_row, subject.Fit(data));
  ASSIGN_OR_RETURN(const TrainedModel at_once, subject.Reload(by_row));
  ASSIGN_OR_RETURN(const UpdateResult result, Learn(at_once, rows));
  RETURN_IF_ERROR(RequireWellFormed(result.predictions, *subject.problem.task, rows.rows()));
  for (size_t row = 0; row < rows.rows(); ++row) {
    ASSIGN_OR_RETURN(const Table expected, Predict(by_row, rows.Slice(row, row + 1)));
    RETURN_IF_ERROR(Require(Cells(expected) == Cells(result.predictions.Slice(row, row + 1)),
                            absl::StrCat("Update and Predict differ on row ", row)));
    RETURN_IF_ERROR(Learn(by_row, rows.Slice(row, row + 1)).status());
  }
  return absl::OkStatus();
}

absl::Status BeatsTheBaselineOnAStream(const Subject& subject) {
  const Dataset data = subject.Training(2000);
  ASSIGN_OR_RETURN(const TrainedModel trained, subject.Start(data));
  ASSIGN_OR_RETURN(const UpdateResult result, Learn(trained, data.table));
  const std::unique_ptr<Scorer> scorer = subject.problem.task->make_scorer({.streaming = true});
  RETURN_IF_ERROR(scorer->Add(result.predictions, result.truth));
  ASSIGN_OR_RETURN(const Metrics running, scorer->Result());
  RETURN_IF_ERROR(Require(running.rows == data.table.rows(), "not every row was scored"));
  const Dataset holdout = subject.Holdout(1000);
  ASSIGN_OR_RETURN(const Table outputs, PredictForScoring(trained, holdout.table));
  ASSIGN_OR_RETURN(const double gain, subject.Gain(data, outputs, holdout));
  return Require(gain > 0.1, absl::StrCat("it gains only ", gain, " on the baseline"));
}

// Infinite numbers, and rows with no outcome, among good rows. Which to refuse is the model's
// choice, but it must say so and end as if it had never been sent them.
absl::Status ARefusedRowChangesNothing(const Subject& subject) {
  Dataset data = ChangeFeatures(subject.Training(100), [](const Column& column) {
    return ChangeNumbers(column, [](size_t row, double x) { return row % 9 == 1 ? INFINITY : x; });
  });
  if (const std::string& role = subject.problem.outcome_role; !role.empty()) {
    data.table = WithColumn(data.table, data.use.roles.at(role), Blank(*data.role(role), 0));
  }
  ASSIGN_OR_RETURN(const TrainedModel given_all, subject.Start(subject.Training()));
  ASSIGN_OR_RETURN(const TrainedModel given_good, subject.Reload(given_all));
  ASSIGN_OR_RETURN(const UpdateResult result, Learn(given_all, data.table));
  RETURN_IF_ERROR(Require(!result.refused.empty(), "no row was refused"));
  std::vector<uint32_t> good;
  auto refused = result.refused.begin();
  for (uint32_t row = 0; row < data.table.rows(); ++row) {
    if (refused == result.refused.end() || refused->row != row) {
      good.push_back(row);
    } else {
      RETURN_IF_ERROR(Require(!(refused++)->reason.empty(), "a refusal has no reason"));
    }
  }
  RETURN_IF_ERROR(
      Require(result.predictions.rows() == good.size() && result.truth.table.rows() == good.size(),
              "the scored rows are not the learned ones"));
  RETURN_IF_ERROR(Learn(given_good, data.table.Select(good)).status());
  return Require(Encode(given_all) == Encode(given_good), "a refused row left a trace");
}

absl::Status RefusesRowsThatItDidNotExtract(const Subject& subject) {
  const Dataset data = subject.Training();
  ASSIGN_OR_RETURN(const TrainedModel trained, subject.Fit(data));
  OnlineModel& model = *trained.model->online();
  const std::string before = Encode(trained);
  ASSIGN_OR_RETURN(const Table features, model.Extract(data.table));
  const Column bytes = Column::Bytes(std::vector<std::string>(features.rows(), "?"));
  for (const NamedColumn& named : features.columns()) {
    for (const Table& bad : {WithColumn(features, named.name, bytes), Table({{"other", bytes}})}) {
      RETURN_IF_ERROR(Require(!model.Update(bad).ok(), "Update takes a table of other columns"));
    }
  }
  return Require(Encode(trained) == before, "a failed Update changes the model");
}

bool IsOnline(const Subject& subject) { return subject.entry->online; }

}  // namespace

std::vector<Check> OnlineChecks() {
  return {{"LearnsTheSameFromAnyBatches", LearnsTheSameFromAnyBatches, IsOnline},
          {"ResumesExactly", ResumesExactly, IsOnline, true},
          {"ScoresBeforeLearning", ScoresBeforeLearning, IsOnline, true},
          {"BeatsTheBaselineOnAStream", BeatsTheBaselineOnAStream, IsOnline},
          {"ARefusedRowChangesNothing", ARefusedRowChangesNothing, IsOnline},
          {"RefusesRowsThatItDidNotExtract", RefusesRowsThatItDidNotExtract, IsOnline}};
}

}  // namespace learnd
