#include <algorithm>
#include <atomic>
#include <cmath>
#include <nlohmann/json.hpp>
#include <numeric>

#include "core/data/concatenate.h"
#include "core/data/convert.h"
#include "core/math/parallel.h"
#include "core/math/random.h"
#include "tests/conformance/subject.h"
#include "tests/support/tables.h"

namespace learnd {
namespace {

absl::Status DeclaresItself(const Subject& subject) {
  RETURN_IF_ERROR(Require(!subject.entry->summary.empty(), "it has no summary"));
  for (const ParameterSpec& spec : subject.entry->parameters) {
    RETURN_IF_ERROR(Require(!spec.help.empty(), spec.name + " has no help"));
  }
  const Dataset data = subject.Training();
  ASSIGN_OR_RETURN(const auto learner, subject.catalog->Create(subject.recipe));
  RETURN_IF_ERROR(Require(learner->EstimateMemory(data) > 0, "it expects to need no memory"));
  ASSIGN_OR_RETURN(const TrainedModel trained, subject.Fit(data));
  Model& model = *trained.model;
  RETURN_IF_ERROR(Require(model.signature().task == subject.problem.task, "its task is another"));
  RETURN_IF_ERROR(Require(model.MemoryBytes() > 0, "its model claims to take no memory"));
  RETURN_IF_ERROR(Require((model.online() != nullptr) == subject.entry->online,
                          "its entry and its model disagree on whether it is online"));
  const Json description = model.Describe();
  return Require(description.is_object() && description.dump().size() < 3'000'000,
                 "its description is not an object under 3 MB");
}

// A refusal is as good as a finite output.
absl::Status RefusesOrIsFinite(const TrainedModel& trained, const Table& rows) {
  const absl::StatusOr<Table> outputs = Predict(trained, rows);
  if (IsRefusal(outputs.status())) return absl::OkStatus();
  RETURN_IF_ERROR(outputs.status());
  RETURN_IF_ERROR(RequireWellFormed(*outputs, *trained.model->signature().task, rows.rows()));
  const auto finite = [](double value) { return std::isfinite(value); };
  return Require(std::ranges::all_of(NumbersIn(*outputs), finite), "an output is not finite");
}

absl::Status FitRefusesOrIsFinite(const Subject& subject, const Dataset& data) {
  const absl::StatusOr<TrainedModel> trained = subject.Fit(data);
  if (IsRefusal(trained.status())) return absl::OkStatus();
  RETURN_IF_ERROR(trained.status());
  RETURN_IF_ERROR(subject.Reload(*trained).status());
  RETURN_IF_ERROR(RefusesOrIsFinite(*trained, data.table));
  return RefusesOrIsFinite(*trained, subject.Holdout().table);
}

absl::Status RefusesBadParameters(const Subject& subject) {
  const Dataset data = subject.Training(60);
  const auto with = [&](const std::string& name, const std::string& value) {
    Subject changed = subject;
    changed.recipe.parameters[name] = value;
    return changed;
  };
  const auto refuses = [&](const std::string& name, const std::string& value) {
    return Require(absl::IsInvalidArgument(with(name, value).Fit(data).status()),
                   absl::StrCat(name, "=", value, " is not refused"));
  };
  RETURN_IF_ERROR(refuses("no_such_parameter", "1"));
  for (const ParameterSpec& spec : subject.entry->parameters) {
    RETURN_IF_ERROR(refuses(spec.name, "nonsense:?"));
    if (spec.type != ParameterSpec::Type::kReal && spec.type != ParameterSpec::Type::kInteger) {
      continue;
    }
    RETURN_IF_ERROR(refuses(spec.name, "nan"));
    if (!std::isfinite(spec.min)) continue;
    RETURN_IF_ERROR(refuses(spec.name, FormatNumber(spec.min - 1 - std::abs(spec.min))));
    RETURN_IF_ERROR(
        WithContext("the smallest " + spec.name,
                    FitRefusesOrIsFinite(with(spec.name, FormatNumber(spec.min)), data)));
  }
  return absl::OkStatus();
}

std::vector<std::pair<std::string, Dataset>> OddData(const Dataset& data) {
  const Buffer<uint32_t> first_row(std::vector<uint32_t>(data.table.rows(), 0));
  std::vector<std::pair<std::string, Dataset>> all = {
      {"no rows", {data.table.Slice(0, 0), data.use}},
      {"one row", {data.table.Slice(0, 1), data.use}},
      {"three rows", {data.table.Slice(0, 3), data.use}},
      {"one row repeated", {data.table.Select(first_row), data.use}},
      {"constant features",
       ChangeFeatures(data, [&](const Column& column) { return column.Select(first_row); })},
      {"missing features", ChangeFeatures(data, [](const Column& column) {
         return Column::Missing(column.type(), column.rows(), column.width());
       })}};
  const auto add = [&](const std::string& name, const auto& change) {
    all.emplace_back(name, ChangeFeatures(data, [&](const Column& column) {
                       return ChangeNumbers(column, change);
                     }));
  };
  for (const double odd : {5e-324, 1e-42, 1e19, -1e38, 1e300, double{INFINITY}}) {
    add(absl::StrCat("one row of ", odd), [&](size_t row, double x) { return row == 5 ? odd : x; });
    add(absl::StrCat("numbers times ", odd), [&](size_t /*row*/, double x) { return x * odd; });
  }
  return all;
}

absl::Status SurvivesOddData(const Subject& subject) {
  const Dataset data = subject.Training(60);
  ASSIGN_OR_RETURN(const TrainedModel ordinary, subject.Fit(data));
  for (const auto& [name, odd] : OddData(data)) {
    RETURN_IF_ERROR(WithContext("training on " + name, FitRefusesOrIsFinite(subject, odd)));
    RETURN_IF_ERROR(WithContext("predicting " + name, RefusesOrIsFinite(ordinary, odd.table)));
  }
  return absl::OkStatus();
}

absl::StatusOr<double> HoldoutGain(const Subject& subject, const Dataset& training,
                                   const Dataset& holdout) {
  ASSIGN_OR_RETURN(const TrainedModel trained, subject.Fit(training));
  ASSIGN_OR_RETURN(const Table outputs, PredictForScoring(trained, holdout.table));
  return subject.Gain(training, outputs, holdout);
}

absl::Status BeatsTheBaseline(const Subject& subject) {
  ASSIGN_OR_RETURN(const double gain,
                   HoldoutGain(subject, subject.Training(1000), subject.Holdout(1000)));
  return Require(gain > 0.1, absl::StrCat("it gains only ", gain, " on the baseline"));
}

Dataset ShuffleOutcome(const Dataset& data, const std::string& role) {
  std::vector<uint32_t> order(data.table.rows());
  std::iota(order.begin(), order.end(), 0);
  Random(3).Shuffle(std::span(order));
  const Column shuffled = data.role(role)->Select(order);
  return {WithColumn(data.table, data.use.roles.at(role), shuffled), data.use};
}

absl::Status LearnsNothingFromShuffledOutcomes(const Subject& subject) {
  const std::string& role = subject.problem.outcome_role;
  ASSIGN_OR_RETURN(const double gain,
                   HoldoutGain(subject, ShuffleOutcome(subject.Training(1000), role),
                               ShuffleOutcome(subject.Holdout(2000), role)));
  return Require(gain < 0.1, absl::StrCat("it gains ", gain, " where there is nothing to learn"));
}

absl::Status IgnoresRowsOfNoWeight(const Subject& subject) {
  const auto weighted = [](Dataset data, double weight) {
    const std::vector<double> weights(data.table.rows(), weight);
    data.table = WithColumn(data.table, "importance", NumberColumn(weights));
    data.use.roles[kWeightRole] = "importance";
    return data;
  };
  Dataset data = weighted(subject.Training(), 1);
  ASSIGN_OR_RETURN(const TrainedModel plain, subject.Fit(data));
  const Dataset noise = ShuffleOutcome(subject.Holdout(400), subject.problem.outcome_role);
  ASSIGN_OR_RETURN(data.table, Concatenate(std::array{data.table, weighted(noise, 0).table}));
  ASSIGN_OR_RETURN(const TrainedModel padded, subject.Fit(data));
  ASSIGN_OR_RETURN(const Table expected, Predict(plain, noise.table));
  ASSIGN_OR_RETURN(const Table actual, Predict(padded, noise.table));
  return RequireClose(expected, actual, 1e-3);
}

// Cancels from its `cancel_at`th poll on, counting from 0.
class CancellingContext final : public FitContext {
 public:
  explicit CancellingContext(int cancel_at) : cancel_at_(cancel_at) {}
  absl::Status CheckCancelled() const override {
    return polls_++ >= cancel_at_ ? absl::CancelledError("cancelled") : absl::OkStatus();
  }
  void ReportProgress(absl::string_view /*stage*/, double fraction) override {
    if (!(fraction >= 0 && fraction <= 1)) progress_in_range_ = false;
  }
  int polls() const { return polls_; }
  bool progress_in_range() const { return progress_in_range_; }

 private:
  int cancel_at_;
  mutable std::atomic<int> polls_ = 0;
  std::atomic<bool> progress_in_range_ = true;
};

// Promptness is judged in polls, not in time: work that is under way may poll a few more times.
absl::Status StopsWhenCancelled(const Subject& subject) {
  const Dataset data = subject.Training(2000);
  CancellingContext never(std::numeric_limits<int>::max());
  RETURN_IF_ERROR(subject.Fit(data, never).status());
  RETURN_IF_ERROR(Require(never.progress_in_range(), "it reports progress outside 0 to 1"));
  for (const int poll : {0, never.polls() / 2}) {
    CancellingContext context(poll);
    RETURN_IF_ERROR(Require(absl::IsCancelled(subject.Fit(data, context).status()),
                            absl::StrCat("it does not stop when cancelled at poll ", poll)));
    RETURN_IF_ERROR(Require(context.polls() <= poll + 16, "it goes on after being cancelled"));
  }
  return absl::OkStatus();
}

absl::Status IsTheSameAtAnyThreadCount(const Subject& subject) {
  const Dataset data = subject.Training(20'000);
  std::vector<std::string> states;
  for (const int threads : {1, 2, 3}) {
    absl::StatusOr<TrainedModel> trained;
    WithThreadBudget(threads, [&] { trained = subject.Fit(data); });
    RETURN_IF_ERROR(trained.status());
    states.push_back(Encode(*trained));
    RETURN_IF_ERROR(Require(states.back() == states.front(),
                            absl::StrCat("the model differs with ", threads, " threads")));
  }
  return absl::OkStatus();
}

bool HasBaseline(const Subject& subject) { return subject.problem.task->baseline != nullptr; }
bool HasOutcome(const Subject& subject) {
  return HasBaseline(subject) && !subject.problem.outcome_role.empty();
}
bool TakesWeights(const Subject& subject) {
  return std::ranges::contains(subject.problem.task->roles, kWeightRole, &Task::Role::name);
}

}  // namespace

std::vector<Check> FittingChecks() {
  return {{"DeclaresItself", DeclaresItself},
          {"RefusesBadParameters", RefusesBadParameters},
          {"SurvivesOddData", SurvivesOddData, Predicts, true},
          {"BeatsTheBaseline", BeatsTheBaseline, HasBaseline},
          {"LearnsNothingFromShuffledOutcomes", LearnsNothingFromShuffledOutcomes, HasOutcome},
          {"IgnoresRowsOfNoWeight", IgnoresRowsOfNoWeight, TakesWeights},
          {"StopsWhenCancelled", StopsWhenCancelled, nullptr, true},
          {"IsTheSameAtAnyThreadCount", IsTheSameAtAnyThreadCount}};
}

}  // namespace learnd
