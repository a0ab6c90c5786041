#include <algorithm>
#include <cmath>
#include <map>

#include "core/evaluate/tasks.h"
#include "core/features/supervised.h"
#include "core/math/loss.h"
#include "core/math/random.h"
#include "tests/support/status.h"
#include "tests/support/tables.h"

// Reference values are from scikit-learn 1.8.

namespace learnd {
namespace {

using testing::DoubleNear;
using testing::Pair;
using testing::UnorderedElementsAre;

Table Classified(const Strings& labels, const std::vector<double>& probabilities) {
  std::vector<int32_t> classes;
  for (auto row = probabilities.begin(); row != probabilities.end(); row += labels.size()) {
    classes.push_back(std::max_element(row, row + labels.size()) - row);
  }
  return ClassificationOutput(classes, probabilities, labels);
}

Table Binary(const std::vector<double>& p_of_1) {
  std::vector<double> probabilities;
  for (const double p : p_of_1) probabilities.insert(probabilities.end(), {1 - p, p});
  return Classified({"0", "1"}, probabilities);
}

Dataset Truth(const Column& target, const std::vector<double>& weights = {}) {
  Dataset truth = WithTarget(Table({{"y", target}}), "y");
  if (weights.empty()) return truth;
  truth.table = WithColumn(truth.table, "w", NumberColumn(weights));
  truth.use.roles[kWeightRole] = "w";
  return truth;
}

absl::StatusOr<Metrics> Score(const Task& task, const Table& predictions, const Dataset& truth,
                              const ScoringOptions& options = {}, size_t slice = 3) {
  const auto scorer = task.make_scorer(options);
  for (size_t begin = 0; begin < predictions.rows(); begin += slice) {
    const size_t end = std::min(predictions.rows(), begin + slice);
    RETURN_IF_ERROR(
        scorer->Add(predictions.Slice(begin, end), {truth.table.Slice(begin, end), truth.use}));
  }
  return scorer->Result();
}

std::map<std::string, double> Values(const absl::StatusOr<Metrics>& metrics) {
  std::map<std::string, double> values;
  for (const Metric& metric : Must(metrics).values) values[metric.name] = metric.value;
  return values;
}

auto Is(const std::string& name, double value) { return Pair(name, DoubleNear(value, 1e-12)); }

const Table kBinary = Binary({.9, .4, .4, .7, .7, .1, .2, .4});
const Column kBinaryTruth = NumberColumn({1, 0, 1, 1, 0, 0, 1, 0});
const Table kAmounts({{kPredictionColumn, NumberColumn({2.5, 0, 2, 8})}});

TEST(ClassificationScorer, MatchesReferenceValuesWithTies) {
  for (const bool streaming : {false, true}) {
    const auto metrics = Score(ClassificationTask(), kBinary, Truth(kBinaryTruth), {streaming});
    EXPECT_THAT(Values(metrics),
                UnorderedElementsAre(Is("accuracy", 0.625), Is("precision", 2.0 / 3),
                                     Is("recall", 0.5), Is("f1", 4.0 / 7), Is("auc", 0.65625),
                                     Is("log_loss", 0.6648435839275697)));
    EXPECT_EQ(metrics->positive_label, "1");
    EXPECT_EQ(metrics->rows, 8);
  }
}

TEST(ClassificationScorer, MatchesReferenceValuesWithWeights) {
  const Dataset truth = Truth(kBinaryTruth, {1, 2, .5, 1, 3, 1, 2, 1});
  for (const bool streaming : {false, true}) {
    EXPECT_THAT(Values(Score(ClassificationTask(), kBinary, truth, {streaming})),
                UnorderedElementsAre(Is("accuracy", 12.0 / 23), Is("precision", 0.4),
                                     Is("recall", 4.0 / 9), Is("f1", 8.0 / 19), Is("auc", 0.5),
                                     Is("log_loss", 0.8164184739422125)));
  }
}

TEST(ClassificationScorer, AveragesOverManyClassesAndTabulatesThem) {
  const Table predictions = Classified(
      {"a", "b", "c"}, {.7, .2, .1, .3, .4, .3, .1, .8, .1, .2, .5, .3, .1, .2, .7, .5, .1, .4});
  const Metrics metrics =
      Must(Score(ClassificationTask(), predictions, Truth(Labels({"a", "a", "b", "b", "c", "c"}))));
  EXPECT_THAT(Values(metrics),
              UnorderedElementsAre(Is("accuracy", 4.0 / 6), Is("precision", 13.0 / 18),
                                   Is("recall", 2.0 / 3), Is("f1", 59.0 / 90),
                                   Is("log_loss", 0.6249840259919518)));
  EXPECT_THAT(metrics.classes[1], testing::FieldsAre("b", 2.0 / 3, 1, 0.8, 2));
  using testing::FieldsAre;
  EXPECT_THAT(metrics.confusion,
              testing::ElementsAre(FieldsAre(0, 0, 1), FieldsAre(0, 1, 1), FieldsAre(1, 1, 2),
                                   FieldsAre(2, 0, 1), FieldsAre(2, 2, 1)));
}

TEST(ClassificationScorer, NamesLabelsThatTheModelLacks) {
  const Table predictions = Classified({"<=50K", ">50K"}, {.7, .3, .2, .8});
  EXPECT_TRUE(
      IsInvalid(Score(ClassificationTask(), predictions, Truth(Labels({">50K.", "<=50K."}))),
                R"("<=50K.", ">50K."; the model's labels are "<=50K", ">50K")"));
}

TEST(ClassificationScorer, SkipsRowsWithNoTargetOrWeightAndUnusedDictionaryEntries) {
  const Column target = Column::Categories({1, kMissingCode, 2, 0}, {"odd", "1", "0", "unused"});
  const Table predictions = Binary({.9, .9, .2, .5});
  EXPECT_EQ(Must(Score(ClassificationTask(), predictions, Truth(target, {1, 1, 1, 0}))).rows, 2);
  EXPECT_TRUE(IsInvalid(Score(ClassificationTask(), predictions, Truth(target, {0, 1, 0, 0})),
                        "nothing to score"));
  EXPECT_TRUE(IsInvalid(Score(ClassificationTask(), predictions, Truth(target, {1, -1, 1, 0})),
                        "column \"w\" has -1"));
}

TEST(ClassificationScorer, TakesAnotherPositiveLabel) {
  const auto with = [](const std::string& label) {
    return Score(ClassificationTask(), kBinary, Truth(kBinaryTruth), {.positive_label = label});
  };
  EXPECT_DOUBLE_EQ(Values(with("0")).at("recall"), 0.75);
  EXPECT_DOUBLE_EQ(Values(with("0")).at("auc"), 0.65625);
  EXPECT_TRUE(IsInvalid(with("yes"), "positive label \"yes\""));
}

TEST(ClassificationScorer, LeavesOutWhatIsUndefinedAndKeepsLogLossFinite) {
  EXPECT_THAT(Values(Score(ClassificationTask(), Binary({0, 0}), Truth(NumberColumn({1, 1})))),
              UnorderedElementsAre(Is("accuracy", 0), Is("recall", 0), Is("f1", 0),
                                   Is("log_loss", -std::log(1e-15))));
}

TEST(ClassificationScorer, ChargesAnEvenGuessForALabelThatTheModelHadNotMet) {
  const auto scorer = ClassificationTask().make_scorer({.streaming = true});
  EXPECT_EQ(Must(scorer->Result()).rows, 0);
  Must(scorer->Add(Classified({"b", "c"}, {.5, .5}), Truth(Labels({"b"}))));
  Must(scorer->Add(ClassificationOutput({1, 0}, {NAN, .9, .1, .8, .1, .1}, {"a", "b", "c"}),
                   Truth(Labels({"a", "a"}))));
  EXPECT_DOUBLE_EQ(Values(scorer->Result()).at("accuracy"), 2.0 / 3);
  EXPECT_DOUBLE_EQ(Values(scorer->Result()).at("log_loss"), -std::log(.5 / 3 * .8) / 3);
}

TEST(ClassificationScorer, StreamingAgreesWithExactScoresAtAnyConfidence) {
  for (const double confidence : {0.2, 1.0, 8.0}) {
    Random random(1);
    std::vector<double> probabilities;
    std::vector<double> labels;
    for (int row = 0; row < 20'000; ++row) {
      labels.push_back(static_cast<double>(random.Below(2)));
      probabilities.push_back(Sigmoid(confidence * (labels.back() - 0.5 + random.Normal())));
    }
    const auto score = [&](bool streaming) {
      return Values(Score(ClassificationTask(), Binary(probabilities), Truth(NumberColumn(labels)),
                          {streaming}, 1000));
    };
    EXPECT_NEAR(score(true).at("auc"), score(false).at("auc"), 5e-4);
    double loss = 0;
    for (size_t row = 0; row < labels.size(); ++row) {
      loss -=
          std::log(std::max(1e-15, labels[row] == 1 ? probabilities[row] : 1 - probabilities[row]));
    }
    EXPECT_NEAR(score(true).at("log_loss"), loss / 20'000, 1e-12);
  }
}

TEST(RegressionScorer, MatchesReferenceValuesWithWeights) {
  EXPECT_THAT(
      Values(Score(RegressionTask(), kAmounts, Truth(NumberColumn({3, -.5, 2, 7}), {1, 2, 3, .5}))),
      UnorderedElementsAre(Is("rmse", 0.4385290096535146), Is("mae", 4.0 / 13),
                           Is("r2", 0.9512743628185907)));
}

TEST(RegressionScorer, LosesNoDigitsToAnOffset) {
  const Table predictions(
      {{kPredictionColumn, NumberColumn({1e12 + 1, 1e12 + 2, 1e12 + 3, 1e12 + 5})}});
  const Dataset truth = Truth(NumberColumn({1e12 + 1, 1e12 + 2, 1e12 + 3, 1e12 + 4}));
  EXPECT_DOUBLE_EQ(Values(Score(RegressionTask(), predictions, truth)).at("r2"), 0.8);
}

TEST(RegressionScorer, HandlesOddTargets) {
  const auto score = [](const Column& target) {
    return Score(RegressionTask(), kAmounts, Truth(target));
  };
  EXPECT_FALSE(Values(score(NumberColumn({.1, .1, .1, .1}))).contains("r2"));
  EXPECT_EQ(Must(score(Labels({"1", "", "2.5", "3"}))).rows, 3);
  EXPECT_TRUE(IsInvalid(score(Labels({"1", "x", "2", "3"})), "\"x\" is not a number"));
  EXPECT_TRUE(IsInvalid(score(NumberColumn({1, INFINITY, 2, 3})), "infinite"));
}

TEST(Baselines, PredictTheWeightedSharesOrMean) {
  const Dataset training = Truth(NumberColumn({10, 2, 10}), {1, 6, 1});
  const Table shares = Must(ClassificationTask().baseline(training, kAmounts));
  EXPECT_EQ(shares.Find(kPredictionColumn)->text(3), "2");
  EXPECT_EQ(shares.Find(kProbabilitiesColumn)->number(3, 1), 0.25);
  EXPECT_DOUBLE_EQ(Must(RegressionTask().baseline(training, kAmounts)).column(0).number(3), 4);
}

}  // namespace
}  // namespace learnd
