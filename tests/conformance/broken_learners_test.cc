#include <gtest/gtest.h>

#include <algorithm>
#include <atomic>
#include <cmath>
#include <nlohmann/json.hpp>

#include "absl/strings/match.h"
#include "core/evaluate/tasks.h"
#include "core/features/supervised.h"
#include "core/learners/linear/online_linear.h"
#include "tests/conformance/subject.h"
#include "tests/support/status.h"
#include "tests/support/tables.h"

// For each check, a sound classifier with the one fault that the check is there to find. The
// parameter `breaks` names the check.

namespace learnd {
namespace {

const Catalog& BrokenCatalog();

// `outputs` with change(row, label, probability) for each probability.
Table ChangeProbabilities(const Table& outputs,
                          absl::FunctionRef<double(size_t, const std::string&, double)> change) {
  const Column& column = *outputs.Find(kProbabilitiesColumn);
  const Strings& labels = column.element_names();
  size_t cell = 0;
  const Column changed = ChangeNumbers(
      column, [&](size_t row, double p) { return change(row, labels[cell++ % labels.size()], p); });
  return WithColumn(outputs, kProbabilitiesColumn,
                    Column::Vectors(changed.numbers(), labels.size(), labels));
}

Table Nudged(const Table& outputs, double amount) {
  return ChangeProbabilities(outputs,
                             [&](size_t, const std::string&, double p) { return p + amount; });
}

class BrokenModel final : public OnlineModel {
 public:
  BrokenModel(std::string breaks, std::unique_ptr<Model> sound, uint32_t extra)
      : breaks_(std::move(breaks)), sound_(std::move(sound)), extra_(extra) {}

  static absl::StatusOr<std::unique_ptr<Model>> Load(const StateReader& state,
                                                     const Catalog& catalog) {
    ASSIGN_OR_RETURN(const std::string breaks, state.Text("breaks"));
    ASSIGN_OR_RETURN(uint32_t extra, state.Scalar<uint32_t>("extra"));
    ASSIGN_OR_RETURN(auto sound, catalog.LoadModel(state.Child("sound")));
    if (sound->online() == nullptr) return state.Damaged("it is not online");
    if (breaks == "ReloadsTheSame" || breaks == "ResumesExactly") ++extra;
    return std::make_unique<BrokenModel>(breaks, std::move(sound), extra);
  }
  void Save(StateWriter& state) const override {
    state.Text("breaks", breaks_);
    state.Scalar("extra", extra_.load());
    SaveModel(*sound_, state.Child("sound"));
  }

  absl::string_view kind() const override { return "broken"; }
  const Signature& signature() const override { return sound_->signature(); }
  size_t MemoryBytes() const override { return sound_->MemoryBytes(); }
  Json Describe() const override {
    if (breaks_ == "RefusesOrSurvivesDamagedState") return {{"name", std::array{"a"}.at(extra_)}};
    return breaks_ == "DeclaresItself" ? Json::array() : sound_->Describe();
  }

  absl::StatusOr<Table> Predict(const Table& rows, PredictContext& context) const override {
    if (breaks_ == "PredictChangesNothing") ++extra_;
    PredictContext ignored;
    absl::StatusOr<Table> outputs =
        sound_->Predict(rows, breaks_ == "ScoresAndCountsUnseenCategories" ? ignored : context);
    if (!outputs.ok()) {
      return breaks_ == "NamesAnAbsentOrMistypedColumn" ? Invalid("bad input") : outputs.status();
    }
    if (breaks_ == "AcceptsEmptyCells" && rows.column(0).missing(0)) return Invalid("empty cell");
    return Spoil(*outputs, rows);
  }

  absl::StatusOr<Table> Sample(uint64_t first, size_t count, Random& random) const override {
    if (breaks_ != "SamplesRepeatablyOrRefuses") return sound_->Sample(first, count, random);
    return Table({{"x", NumberColumn(std::vector<double>(count))}});
  }

  absl::StatusOr<Table> Extract(const Table& rows) const override {
    return sound_->online()->Extract(rows);
  }

  absl::StatusOr<UpdateResult> Update(const Table& features) override {
    absl::StatusOr<UpdateResult> result = sound_->online()->Update(features);
    if (!result.ok() && breaks_ == "RefusesRowsThatItDidNotExtract") return UpdateResult();
    RETURN_IF_ERROR(result.status());
    if (breaks_ == "LearnsTheSameFromAnyBatches") ++extra_;
    if (breaks_ == "ARefusedRowChangesNothing") extra_ += result->refused.size();
    if (breaks_ == "ScoresBeforeLearning") {
      result->predictions = sound_->online()->Update(features)->predictions;
    }
    return result;
  }

 private:
  Table Spoil(const Table& outputs, const Table& rows) const {
    if (breaks_ == "SurvivesOddData" && rows.rows() == 1) return Nudged(outputs, NAN);
    if (breaks_ == "ScoresARowTheSameInAnyBatch") return Nudged(outputs, rows.rows() * 1e-15);
    if (breaks_ == "BindsColumnsByName" && rows.columns()[0].name != "size") {
      return Nudged(outputs, 1e-9);
    }
    return ChangeProbabilities(outputs, [&](size_t row, const std::string& label, double p) {
      if (absl::StartsWith(breaks_, "BeatsTheBaseline")) return 1.0 / 3;
      if (breaks_ == "KeepsLabelsWithTheirProbabilities") return 1 - p;
      if (breaks_ != "LearnsNothingFromShuffledOutcomes") return p;
      return rows.Find("outcome")->text(row) == label ? 0.8 : 0.1;
    });
  }

  std::string breaks_;
  std::unique_ptr<Model> sound_;
  mutable std::atomic<uint32_t> extra_;
};

class BrokenLearner final : public Learner {
 public:
  explicit BrokenLearner(std::string breaks)
      : breaks_(std::move(breaks)), sound_(Must(BrokenCatalog().Create({"online_linear"}))) {}

  absl::StatusOr<FitResult> Fit(const Dataset& data, FitContext& context) const override {
    Dataset used = data;
    if (breaks_ == "IgnoresRowsOfNoWeight") used.use.roles.erase(kWeightRole);
    FitContext deaf;
    return Wrap(sound_->Fit(used, breaks_ == "StopsWhenCancelled" ? deaf : context));
  }
  absl::StatusOr<FitResult> Start(const Dataset& sample) const override {
    return Wrap(sound_->Start(sample));
  }
  size_t EstimateMemory(const Dataset& data) const override { return sound_->EstimateMemory(data); }

 private:
  absl::StatusOr<FitResult> Wrap(absl::StatusOr<FitResult> result) const {
    static uint32_t fits = 0;
    RETURN_IF_ERROR(result.status());
    result->model = std::make_unique<BrokenModel>(
        breaks_, std::move(result->model), breaks_ == "IsTheSameAtAnyThreadCount" ? ++fits : 0);
    return result;
  }

  std::string breaks_;
  std::unique_ptr<Learner> sound_;
};

std::vector<std::string> CheckNames() {
  std::vector<std::string> names;
  for (const Check& check : AllChecks()) names.push_back(check.name);
  return names;
}

absl::StatusOr<std::unique_ptr<Learner>> CreateBroken(const Parameters& parameters,
                                                      Learners /*children*/) {
  const std::string& breaks = parameters.Text("breaks");
  if (breaks != "RefusesBadParameters") RETURN_IF_ERROR(parameters.NamedNumbers("costs").status());
  return std::make_unique<BrokenLearner>(breaks);
}

const Catalog& BrokenCatalog() {
  static const Catalog catalog = [] {
    std::vector<std::string> choices = CheckNames();
    choices.emplace_back("nothing");
    const CatalogEntry broken{
        .name = "broken",
        .summary = "Has one fault.",
        .tasks = {&ClassificationTask()},
        .online = true,
        .parameters = {{.name = "breaks",
                        .type = ParameterSpec::Type::kChoice,
                        .default_value = "nothing",
                        .help = "The check to fail.",
                        .choices = choices},
                       {.name = "costs", .type = ParameterSpec::Type::kText, .help = "Unused."}},
        .create = CreateBroken,
        .load = BrokenModel::Load};
    return Catalog({OnlineLinearEntry(), broken});
  }();
  return catalog;
}

class BrokenLearners : public testing::TestWithParam<std::string> {
 protected:
  static absl::Status CheckLearnerThatBreaks(const std::string& breaks) {
    const Subject subject{&BrokenCatalog(), Must(BrokenCatalog().FindLearner("broken")),
                          Recipe{"broken", {{"breaks", breaks}}}, StandardProblems().front()};
    return RunCheck(*std::ranges::find(AllChecks(), GetParam(), &Check::name), subject);
  }
};

TEST_P(BrokenLearners, FailTheCheckOnlyBecauseOfTheirFault) {
  EXPECT_EQ(CheckLearnerThatBreaks("nothing"), absl::OkStatus());
  EXPECT_NE(CheckLearnerThatBreaks(GetParam()), absl::OkStatus());
}

INSTANTIATE_TEST_SUITE_P(EveryCheck, BrokenLearners, testing::ValuesIn(CheckNames()),
                         [](const auto& check) { return check.param; });

}  // namespace
}  // namespace learnd
