#include <cmath>
#include <nlohmann/json.hpp>

#include "core/features/supervised.h"
#include "core/learners/online/feature_table.h"
#include "tests/core/learners/online/stream.h"

namespace learnd {
namespace {

using testing::ElementsAre;
using testing::FieldsAre;
using testing::HasSubstr;

const Recipe kLinear{"online_linear"};

Table Rows(const Column& targets) {
  std::vector<double> x(targets.rows());
  for (size_t row = 0; row < x.size(); ++row) x[row] = static_cast<double>(row % 5);
  return Table({{"x", NumberColumn(x)}, {"y", targets}});
}

auto Refused(size_t row, const std::string& words) { return FieldsAre(row, HasSubstr(words)); }

// Each row has `per_row` sparse indices of its own, and one of `labels` labels.
Table SparseRows(size_t rows, uint32_t per_row, size_t labels) {
  SparseBuilder features;
  CategoryBuilder targets;
  for (uint32_t row = 0; row < rows; ++row) {
    for (uint32_t i = 0; i < per_row; ++i) features.Add(row * per_row + i, 1);
    features.EndRow();
    targets.Add(absl::StrCat("label", row % labels));
  }
  return Table({{"x", std::move(features).Finish()}, {"y", std::move(targets).Finish()}});
}

class OnlineLearners : public testing::TestWithParam<std::string> {
 protected:
  static Recipe With(Settings settings = {}) { return {GetParam(), std::move(settings)}; }
};

TEST_P(OnlineLearners, ScoreARowBeforeTheyKnowItsLabel) {
  const Table rows = Rows(Labels({"m", "z", "m", "a", "z"}));
  Stream stream = Must(Stream::Start(With(), rows));
  EXPECT_TRUE(Fails(stream.Predict(rows), absl::StatusCode::kFailedPrecondition, "knows no label"));
  const Table outputs = stream.Learn(rows).predictions;
  const Column& probabilities = *outputs.Find(kProbabilitiesColumn);
  EXPECT_THAT(probabilities.element_names().span(), ElementsAre("a", "m", "z"));
  EXPECT_TRUE(outputs.Find(kPredictionColumn)->missing(0));
  EXPECT_EQ(probabilities.number(1, 1), 1);
  EXPECT_TRUE(std::isnan(probabilities.number(1, 2)));
  EXPECT_TRUE(std::isnan(probabilities.number(3, 0)));
  EXPECT_GT(probabilities.number(4, 0), 0);
  EXPECT_LT(stream.Running("log_loss"), 2);
}

TEST_P(OnlineLearners, RefuseALabelOutsideAClosedSet) {
  const Table rows = Rows(Labels({"spam", "Spam", "", "ham"}));
  Stream stream = Must(Stream::Start(With({{"labels", "spam, ham"}}), rows));
  EXPECT_EQ(stream.Probability(rows, 0, 0), 0.5);
  EXPECT_THAT(stream.Learn(rows).refused,
              ElementsAre(Refused(1, "\"Spam\" is not in the parameter"), Refused(2, "missing")));
  EXPECT_LT(stream.Running("log_loss"), 2);
}

TEST_P(OnlineLearners, StopAtTheLimitOfLabels) {
  const Table rows = SparseRows(kMaxLabels + 1, 0, kMaxLabels + 1);
  Stream stream = Must(Stream::Start(With(), rows));
  EXPECT_THAT(stream.Learn(rows).refused, ElementsAre(Refused(kMaxLabels, "limit of 1000")));
}

TEST_P(OnlineLearners, RefuseBadWeightsAndNumbersWithTheReason) {
  const Table rows({{"x", NumberColumn({1, 2, 3, -INFINITY, 1e300, 6})},
                    {"y", Labels({"a", "b", "c", "d", "e", "f"})},
                    {"w", NumberColumn({-1, NAN, 0, 1, 1, 2})}});
  Stream stream = Must(Stream::Start(With(), rows));
  EXPECT_THAT(stream.Learn(rows).refused,
              ElementsAre(Refused(0, "weight"), Refused(1, "weight"), Refused(2, "weight is 0"),
                          Refused(3, "column \"x\" is infinite"), Refused(4, "too large")));
  EXPECT_EQ(stream.model().Describe()["labels"], Json::array({"f"}));
  EXPECT_TRUE(IsInvalid(stream.Predict(rows), "row 4: column \"x\" is infinite"));
}

TEST_P(OnlineLearners, StopGrowingWhenTheVocabularyIsFull) {
  const Table rows = SparseRows(3000, 5, 2);
  Stream stream = Stream::Of(With({{"bits", "8"}}), rows.Slice(0, 100));
  const size_t bytes = stream.State().size();
  EXPECT_THAT(stream.Learn(rows.Slice(100, 3000)).refused, testing::IsEmpty());
  EXPECT_EQ(stream.State().size(), bytes);
  for (int pass = 0; pass < 30; ++pass) stream.Learn(rows.Slice(2990, 3000));
  EXPECT_EQ(stream.Evaluate(rows.Slice(2990, 3000), "accuracy"), 1);
}

TEST_P(OnlineLearners, AddUpRepeatedSparseIndices) {
  const auto state = [](const Column& sparse) {
    return Stream::Of(With(), Table({{"x", sparse}, {"y", Labels({"a", "b"})}})).State();
  };
  EXPECT_EQ(state(Column::Sparse({0, 3, 4}, {9, 2, 9, 2}, {1, 5, 2, 1})),
            state(Column::Sparse({0, 2, 3}, {2, 9, 2}, {5, 3, 1})));
}

TEST_P(OnlineLearners, KeepADescriptionOfManyFeaturesWithinTheLimit) {
  const Json description = Stream::Of(With(), SparseRows(30, 2000, 3)).model().Describe();
  EXPECT_LT(description.dump().size(), 3'000'000);
  EXPECT_GT(description.at("omitted_terms"), 0);
}

INSTANTIATE_TEST_SUITE_P(All, OnlineLearners, testing::Values("online_linear", "naive_bayes"),
                         [](const auto& learner) { return learner.param; });

TEST(SupervisedOnlineModel, RefusesTargetsThatShowAGuessedTaskWrong) {
  std::vector<double> targets = {0, 1, 0, 1, 2.5};
  for (int count = 2; count <= 20; ++count) targets.push_back(count);
  const Table rows = Rows(NumberColumn(targets));
  EXPECT_THAT(Must(Stream::Start(kLinear, rows.Slice(0, 4))).Learn(rows).refused,
              ElementsAre(Refused(4, "--set task=regression"), Refused(23, "\"20\" does not fit")));
  const Recipe told{"online_linear", {{"task", "classification"}}};
  EXPECT_THAT(Must(Stream::Start(told, rows.Slice(0, 4))).Learn(rows).refused, testing::IsEmpty());
}

TEST(SupervisedOnlineModel, TakesANumericLabelInAnySpelling) {
  Stream stream = Stream::Of(kLinear, Rows(NumberColumn({0, 1, 0, 1})));
  stream.Learn(Rows(Labels({"1.0", "2.0", "2"})));
  EXPECT_EQ(stream.model().Describe()["labels"], Json::array({"0", "1", "2"}));
}

TEST(SupervisedOnlineModel, ExtractsFloatsAndNoText) {
  const std::string secret(60, 's');
  const Table rows({{"a", NumberColumn({0.1, 0.2})},
                    {"b", NumberColumn({3, 5})},
                    {"note", Column::Text({"my secret words are here", "and some more of them"})},
                    {"y", Labels({"a", "b"})},
                    {"link", Labels({secret, secret})}});
  const Table features = Must(Stream::Of(kLinear, rows).model().Extract(rows));
  EXPECT_EQ(features.column(0).MemoryBytes(), sizeof(float) * 4);
  EXPECT_EQ(features.column(1).type(), ColumnType::kSparse);
  EXPECT_EQ(features.column(2).text(0).size(), 17);
}

TEST(SupervisedOnlineModel, NamesAColumnThatItCannotRead) {
  const Table rows({{"blob", Column::Bytes({"1", "2"})}, {"y", Labels({"a", "b"})}});
  EXPECT_TRUE(IsInvalid(Stream::Start(kLinear, rows), "column \"blob\" of type bytes"));
}

TEST(FeatureTable, StaysWithinItsLimitAsClassesGrow) {
  FeatureTable<double> table(1, 1);
  table.Row(40'000);
  table.Row(3)[1] = 7;
  table.SetClasses(kMaxLabels);
  table.Row((1 << 24) - 1);
  EXPECT_LE(table.MemoryBytes(), kMaxTableBytes);
  EXPECT_EQ(table.Find(3)[1], 7);
  EXPECT_EQ(table.Find(3 + table.rows()), table.Find(3));
}

}  // namespace
}  // namespace learnd
