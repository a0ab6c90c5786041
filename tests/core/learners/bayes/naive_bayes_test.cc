#include <cmath>
#include <nlohmann/json.hpp>

#include "tests/core/learners/online/stream.h"

// Reference values are from scikit-learn 1.8, with no variance smoothing.

namespace learnd {
namespace {

using testing::DoubleNear;
using testing::ElementsAre;

Recipe Bayes(Settings settings = {}) { return {"naive_bayes", std::move(settings)}; }

Table Labelled(const Table& features) {
  return WithColumn(features, "y", Labels({"a", "a", "a", "a", "b", "b", "b", "b", "b"}));
}

const Table kGaussian = Labelled(Table({{"u", NumberColumn({1, 2, 3.5, .5, 2.5, 4, 5.5, 3, 6})},
                                        {"v", NumberColumn({10, 14, 9, 15, 8, 13, 7, 12, 6})}}));
const Table kGaussianQueries({{"u", NumberColumn({3, .25})}, {"v", NumberColumn({11, 20})}});

// Both in a batch and from a stream, the probabilities of "a" for two `queries` are these.
void ExpectProbabilities(const Recipe& recipe, const Table& rows, const Table& queries,
                         double first, double second) {
  for (const Stream& stream : {Must(Stream::Fit(recipe, rows)), Stream::Of(recipe, rows)}) {
    EXPECT_THAT((std::array{stream.Probability(queries, 0, 0), stream.Probability(queries, 1, 0)}),
                ElementsAre(DoubleNear(first, 1e-11), DoubleNear(second, 1e-11)));
  }
}

TEST(NaiveBayes, IsGaussianForNumbers) {
  ExpectProbabilities(Bayes(), kGaussian, kGaussianQueries, 0.490867616251, 0.997450314911);
}

TEST(NaiveBayes, TakesRowWeights) {
  const Table weighted = WithColumn(kGaussian, "w", NumberColumn({1, 2, 1, .5, 1, 3, 1, 1, 2}));
  ExpectProbabilities(Bayes(), weighted, kGaussianQueries, 0.481120615963, 0.981946997058);
}

TEST(NaiveBayes, TakesPriors) {
  ExpectProbabilities(Bayes({{"priors", "b:1,a:9"}}), kGaussian, kGaussianQueries, 0.915586270347,
                      0.999772833607);
  const Table blank({{"u", NumberColumn({NAN, NAN})}, {"v", NumberColumn({NAN, NAN})}});
  ExpectProbabilities(Bayes({{"priors", "uniform"}}), kGaussian, blank, 0.5, 0.5);
  ExpectProbabilities(Bayes(), kGaussian, blank, 4.0 / 9, 4.0 / 9);
  EXPECT_TRUE(IsInvalid(Stream::Fit(Bayes({{"priors", "a:1,B:1"}}), kGaussian), "label \"b\""));
  EXPECT_TRUE(IsInvalid(Stream::Fit(Bayes({{"priors", "a:1,b:0"}}), kGaussian), "above 0"));
}

TEST(NaiveBayes, IsBernoulliForZerosAndOnes) {
  const Table rows = Labelled(Table({{"u", NumberColumn({1, 1, 0, 1, 0, 0, 1, 0, 0})},
                                     {"v", NumberColumn({0, 0, 0, 0, 1, 1, 0, 1, 0})}}));
  const Table queries({{"u", NumberColumn({1, 0})}, {"v", NumberColumn({1, 0})}});
  ExpectProbabilities(Bayes({{"smoothing", "0.5"}}), rows, queries, 0.277456647399, 0.408703878903);
}

TEST(NaiveBayes, BecomesGaussianWhenAnotherValueComes) {
  const Table rows = Labelled(Table({{"u", NumberColumn({1, 1, 0, 1, 0, 0, 1, 0, 3})}}));
  const Stream gaussian = Stream::Of(Bayes({{"numbers", "gaussian"}}), rows);
  ExpectProbabilities(Bayes(), rows, rows.Slice(1, 3), gaussian.Probability(rows, 1, 0),
                      gaussian.Probability(rows, 2, 0));
}

TEST(NaiveBayes, IsCategoricalForCategories) {
  const Table rows =
      Labelled(Table({{"u", Labels({"x", "x", "y", "x", "z", "y", "z", "z", "x"})},
                      {"v", Labels({"x", "y", "x", "x", "y", "y", "x", "y", "y"})}}));
  const Table queries({{"u", Labels({"z", "x"})}, {"v", Labels({"x", "y"})}});
  ExpectProbabilities(Bayes(), rows, queries, 0.347826086957, 0.460431654676);
  const Json description = Stream::Of(Bayes(), rows).model().Describe();
  EXPECT_NEAR(description["classes"]["a"]["probabilities"]["u=x"], 4.0 / 7, 1e-12);
  EXPECT_NEAR(description["classes"]["a"]["prior"], 4.0 / 9, 1e-12);
}

TEST(NaiveBayes, IsMultinomialForWordsAndLeavesOutUnseenOnes) {
  const Table rows = Labelled(Table({{"text", Column::Text({"p p q", "p", "p p p r", "q", "q q r",
                                                            "r r r", "p q r", "q r r", "r"})}}));
  const Table queries({{"text", Column::Text({"r P r", "p p q unseen"})}});
  ExpectProbabilities(Bayes(), rows, queries, 0.24684895654, 0.933055638203);
}

TEST(NaiveBayes, RefusesANegativeCountAndForgetsItsFeatures) {
  const Table rows(
      {{"x", Column::Sparse({0, 1, 3}, {1, 2, 3}, {1, 1, -1})}, {"y", Labels({"a", "b"})}});
  Stream stream = Must(Stream::Start(Bayes(), rows));
  EXPECT_THAT(stream.Learn(rows).refused.at(0).reason, testing::HasSubstr("negative"));
  EXPECT_EQ(stream.State(), Stream::Of(Bayes(), rows.Slice(0, 1)).State());
  EXPECT_TRUE(IsInvalid(Stream::Fit(Bayes(), rows), "row 2: column \"x\" has a negative value"));
}

TEST(NaiveBayes, DoesNotDependOnAColumnsUnitsOrOffset) {
  std::vector<double> u;
  for (size_t row = 0; row < 9; ++row) u.push_back(1.7e12 + 4 * kGaussian.column(0).number(row));
  const Table queries = WithColumn(kGaussianQueries, "u", NumberColumn({1.7e12 + 12, 1.7e12 + 1}));
  const Stream stream = Stream::Of(Bayes(), WithColumn(kGaussian, "u", NumberColumn(u)));
  EXPECT_NEAR(stream.Probability(queries, 0, 0), 0.490867616251, 1e-4);
}

}  // namespace
}  // namespace learnd
