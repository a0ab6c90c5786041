#include <algorithm>
#include <cmath>
#include <numeric>
#include <thread>

#include "absl/strings/match.h"
#include "core/data/builders.h"
#include "core/data/convert.h"
#include "core/evaluate/tasks.h"
#include "core/math/random.h"
#include "tests/conformance/subject.h"
#include "tests/support/tables.h"

// Training and serving agree.

namespace learnd {
namespace {

absl::Status ScoresARowTheSameInAnyBatch(const Subject& subject) {
  ASSIGN_OR_RETURN(const TrainedModel trained, subject.Fit(subject.Training()));
  const Table rows = subject.Holdout(300).table;
  ASSIGN_OR_RETURN(const Table together, Predict(trained, rows));
  RETURN_IF_ERROR(RequireWellFormed(together, *subject.problem.task, rows.rows()));
  for (const size_t size : {1, 7, 130}) {
    for (size_t begin = 0; begin + size <= rows.rows(); begin += size + 3) {
      ASSIGN_OR_RETURN(const Table apart, Predict(trained, rows.Slice(begin, begin + size)));
      RETURN_IF_ERROR(Require(Cells(apart) == Cells(together.Slice(begin, begin + size)),
                              absl::StrCat("row ", begin, " differs in a batch of ", size)));
    }
  }
  const Buffer<uint32_t> chosen = {299, 4, 4, 17};
  ASSIGN_OR_RETURN(const Table selected, Predict(trained, rows.Select(chosen)));
  return Require(Cells(selected) == Cells(together.Select(chosen)), "a selection of rows differs");
}

absl::Status BindsColumnsByName(const Subject& subject) {
  ASSIGN_OR_RETURN(const TrainedModel trained, subject.Fit(subject.Training()));
  const Table rows = subject.Holdout().table;
  ASSIGN_OR_RETURN(const Table expected, Predict(trained, rows));
  std::vector<NamedColumn> columns = {{"unused", Column::Missing(ColumnType::kBytes, rows.rows())}};
  for (const Field& input : trained.model->signature().inputs) {
    columns.insert(columns.begin(), {input.name, *rows.Find(input.name)});
  }
  ASSIGN_OR_RETURN(const Table actual, Predict(trained, Table(columns)));
  return Require(Cells(actual) == Cells(expected), "other columns, or their order, matter");
}

absl::Status NamesAnAbsentOrMistypedColumn(const Subject& subject) {
  ASSIGN_OR_RETURN(const TrainedModel trained, subject.Fit(subject.Training()));
  const Table rows = subject.Holdout().table;
  const Column bytes = Column::Bytes(std::vector<std::string>(rows.rows(), "?"));
  for (const Field& input : trained.model->signature().inputs) {
    const Column pairs = Column::Vectors(Buffer<float>(std::vector<float>(2 * rows.rows())), 2);
    const Column& mistyped = input.type == ColumnType::kBytes ? pairs : bytes;
    std::vector<NamedColumn> others(rows.columns().begin(), rows.columns().end());
    std::erase_if(others, [&](const NamedColumn& named) { return named.name == input.name; });
    for (const Table& bad : {Table(others), WithColumn(rows, input.name, mistyped)}) {
      const absl::Status status = Predict(trained, bad).status();
      RETURN_IF_ERROR(Require(
          absl::IsInvalidArgument(status) &&
              absl::StrContains(status.message(), Quoted(input.name)),
          absl::StrCat("without a usable ", input.name, " the result is ", status.ToString())));
    }
  }
  return absl::OkStatus();
}

absl::Status AcceptsEmptyCells(const Subject& subject) {
  const Dataset data = subject.Training();
  ASSIGN_OR_RETURN(const TrainedModel whole, subject.Fit(data));
  const Schema& inputs = whole.model->signature().inputs;
  for (const size_t row : {size_t{0}, data.table.rows() - 1}) {
    const Dataset gappy = ChangeFeatures(data, [&](const Column& all) { return Blank(all, row); });
    ASSIGN_OR_RETURN(const TrainedModel trained, subject.Fit(gappy));
    RETURN_IF_ERROR(Require(trained.model->signature().inputs == inputs,
                            "one empty cell changes how a column is read"));
  }
  // A reader cannot tell the type of a column whose only cell is empty.
  for (const Field& input : inputs) {
    const Table row = data.table.Slice(0, 1);
    ASSIGN_OR_RETURN(const Table typed,
                     Predict(whole, WithColumn(row, input.name, Blank(*row.Find(input.name), 0))));
    ASSIGN_OR_RETURN(const Table untyped,
                     Predict(whole, WithColumn(row, input.name, Column::Missing({}, 1))));
    RETURN_IF_ERROR(WithContext("an empty " + input.name, RequireClose(typed, untyped, 0)));
  }
  return absl::OkStatus();
}

// Gives each category another name, such that their sorted order changes too.
Dataset RenameCategories(const Dataset& data) {
  return ChangeFeatures(data, [](const Column& column) {
    if (column.type() != ColumnType::kCategory) return column;
    CategoryBuilder renamed;
    for (size_t row = 0; row < column.rows(); ++row) {
      const absl::string_view name = column.text(row);
      renamed.Add(std::string(name.rbegin(), name.rend()) + "_");
    }
    return std::move(renamed).Finish();
  });
}

uint64_t CategoryFeatures(const Dataset& data) {
  uint64_t count = 0;
  ChangeFeatures(data, [&](const Column& column) {
    count += column.type() == ColumnType::kCategory ? 1 : 0;
    return column;
  });
  return count;
}

absl::Status ScoresAndCountsUnseenCategories(const Subject& subject) {
  const Dataset training = subject.Training();
  const Dataset seen = subject.Holdout();
  const Dataset renamed = RenameCategories(seen);
  ASSIGN_OR_RETURN(const TrainedModel trained, subject.Fit(training));
  PredictContext context;
  ASSIGN_OR_RETURN(const Table known, trained.model->Predict(seen.table, context));
  RETURN_IF_ERROR(Require(context.unseen_categories == 0, "seen categories count as unseen"));
  ASSIGN_OR_RETURN(const Table unknown, trained.model->Predict(renamed.table, context));
  RETURN_IF_ERROR(Require(context.unseen_categories == seen.table.rows() * CategoryFeatures(seen),
                          absl::StrCat("it counts ", context.unseen_categories, " unseen cells")));

  // With the names swapped, the seen rows are the unseen ones, and nothing else may change.
  ASSIGN_OR_RETURN(const TrainedModel other, subject.Fit(RenameCategories(training)));
  ASSIGN_OR_RETURN(const Table other_known, Predict(other, renamed.table));
  ASSIGN_OR_RETURN(const Table other_unknown, Predict(other, seen.table));
  RETURN_IF_ERROR(WithContext("renamed categories", RequireClose(known, other_known, 2e-3)));
  return WithContext("unseen categories", RequireClose(unknown, other_unknown, 2e-3));
}

// As text "10" sorts before "2", as a number after; and either may come first in the data.
absl::Status KeepsLabelsWithTheirProbabilities(const Subject& subject) {
  const Dataset data = subject.Training();
  const Column& outcome = *data.role(kTargetRole);
  for (const bool swapped : {false, true}) {
    CategoryBuilder builder;
    for (size_t row = 0; row < outcome.rows(); ++row) {
      builder.Add((outcome.code(row) == 0) == swapped ? "2" : "10");
    }
    const Column labels = std::move(builder).Finish();
    const Table table = WithColumn(data.table, data.use.roles.at(kTargetRole), labels);
    ASSIGN_OR_RETURN(const TrainedModel trained, subject.Fit({table, data.use}));
    ASSIGN_OR_RETURN(const Table outputs, Predict(trained, table));
    const Column& probabilities = *outputs.Find(kProbabilitiesColumn);
    const Strings& names = probabilities.element_names();
    RETURN_IF_ERROR(Require(std::ranges::equal(names, std::array{"2", "10"}),
                            "the probabilities are not named 2 and 10, in that order"));
    std::array<double, 2> mean_p_of_10 = {0, 0};  // Among the rows of each label.
    std::array<double, 2> rows = {0, 0};
    for (size_t row = 0; row < table.rows(); ++row) {
      const double p = probabilities.number(row, 1);
      RETURN_IF_ERROR(Require(p >= 0 && std::abs(p + probabilities.number(row, 0) - 1) < 1e-6,
                              "the probabilities do not add up to 1"));
      RETURN_IF_ERROR(Require(outputs.Find(kPredictionColumn)->text(row) == names[p > 0.5 ? 1 : 0],
                              "the prediction is not the likelier label"));
      const size_t actual = labels.text(row) == "10" ? 1 : 0;
      mean_p_of_10[actual] += (p - mean_p_of_10[actual]) / ++rows[actual];
    }
    RETURN_IF_ERROR(Require(mean_p_of_10[1] >= mean_p_of_10[0], "the labels are swapped"));
  }
  return absl::OkStatus();
}

absl::Status PredictChangesNothing(const Subject& subject) {
  ASSIGN_OR_RETURN(TrainedModel trained, subject.Fit(subject.Training()));
  const std::string before = Encode(trained);
  const Table rows = RenameCategories(subject.Holdout()).table;
  std::array<absl::StatusOr<Table>, 3> outputs;
  outputs[0] = Predict(trained, rows);
  {
    const std::jthread other([&] { outputs[1] = Predict(trained, rows); });
    outputs[2] = Predict(trained, rows);
  }
  RETURN_IF_ERROR(Require(Encode(trained) == before, "predicting changes the model"));
  trained.model.reset();  // The outputs must outlive it.
  for (const absl::StatusOr<Table>& output : outputs) {
    RETURN_IF_ERROR(output.status());
    RETURN_IF_ERROR(Require(Cells(*output) == Cells(*outputs[0]), "a second prediction differs"));
  }
  return absl::OkStatus();
}

// A model either says that it cannot generate rows, or gives rows that depend on the seed alone.
absl::Status SamplesRepeatablyOrRefuses(const Subject& subject) {
  ASSIGN_OR_RETURN(const TrainedModel trained, subject.Fit(subject.Training(60)));
  ASSIGN_OR_RETURN(const TrainedModel loaded, subject.Reload(trained));
  const auto sample = [](const TrainedModel& from, uint64_t seed) {
    Random random(seed);
    return from.model->Sample(0, 20, random);
  };
  if (absl::IsFailedPrecondition(sample(trained, 1).status())) return absl::OkStatus();
  ASSIGN_OR_RETURN(const Table first, sample(trained, 1));
  ASSIGN_OR_RETURN(const Table again, sample(loaded, 1));
  ASSIGN_OR_RETURN(const Table other, sample(trained, 2));
  return Require(first.rows() >= 20 && Cells(first) == Cells(again) && Cells(first) != Cells(other),
                 "its samples are too few, or do not follow the seed");
}

bool HasCategories(const Subject& subject) {
  return Predicts(subject) && CategoryFeatures(subject.Training(1)) > 0;
}
bool Classifies(const Subject& subject) { return subject.problem.task == &ClassificationTask(); }

}  // namespace

std::vector<Check> ServingChecks() {
  return {{"ScoresARowTheSameInAnyBatch", ScoresARowTheSameInAnyBatch, nullptr, true},
          {"BindsColumnsByName", BindsColumnsByName},
          {"NamesAnAbsentOrMistypedColumn", NamesAnAbsentOrMistypedColumn},
          {"AcceptsEmptyCells", AcceptsEmptyCells, Predicts},
          {"ScoresAndCountsUnseenCategories", ScoresAndCountsUnseenCategories, HasCategories},
          {"KeepsLabelsWithTheirProbabilities", KeepsLabelsWithTheirProbabilities, Classifies},
          {"SamplesRepeatablyOrRefuses", SamplesRepeatablyOrRefuses},
          {"PredictChangesNothing", PredictChangesNothing}};
}

}  // namespace learnd
