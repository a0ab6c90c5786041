#include <gmock/gmock.h>

#include <numeric>

#include "core/evaluate/input_drift.h"
#include "core/evaluate/loss_drift.h"
#include "core/evaluate/paired.h"
#include "core/math/random.h"
#include "tests/support/tables.h"

namespace learnd {
namespace {

using Draw = std::function<double(Random&)>;

// The log loss of a classifier that is sure, and wrong in this share of the rows.
Draw LogLoss(double wrong) {
  return [wrong](Random& random) { return random.Uniform() < wrong ? 3.0 : 0.05; };
}
Draw SquaredError(double deviation) {
  return [deviation](Random& random) { return std::pow(deviation * random.Normal(), 2); };
}
Draw Normal(double mean, double deviation) {
  return [=](Random& random) { return mean + deviation * random.Normal(); };
}

std::vector<double> Sample(const Draw& draw, size_t count, Random& random) {
  std::vector<double> values(count);
  for (double& value : values) value = draw(random);
  return values;
}

TEST(LossDrift, FindsARiseWithin500RowsAndSaysWhereItBegan) {
  const std::tuple<std::optional<double>, Draw, Draw> cases[] = {
      {1, LogLoss(0.01), LogLoss(0.2)},
      {1, LogLoss(0.2), LogLoss(0.5)},
      {std::nullopt, SquaredError(1e-6), SquaredError(2e-6)},
      {std::nullopt, SquaredError(1e6), SquaredError(1e9)},
      {std::nullopt, SquaredError(0), SquaredError(1)}};
  for (uint64_t seed = 0; const auto& [scale, before, after] : cases) {
    for (size_t steady = 2000; steady < 30'000; steady += 5001) {
      Random random(++seed);
      LossDrift drift(scale);
      EXPECT_FALSE(drift.Add(Sample(before, steady, random), 0)) << seed;
      ASSERT_TRUE(drift.Add(Sample(after, 500, random), steady)) << seed;
      EXPECT_THAT(drift.rise()->onset,
                  testing::AllOf(testing::Le(steady), testing::Gt(steady - 1000)))
          << seed;
      EXPECT_GT(drift.rise()->after, 1.5 * drift.rise()->before) << seed;
    }
  }
}

TEST(LossDrift, IsQuietOnSteadyOrFallingLossAndNotBlindedByAnOutlier) {
  Random random(1);
  LossDrift drift(std::nullopt);
  for (const double deviation : {1000, 100, 10})
    EXPECT_FALSE(drift.Add(Sample(SquaredError(deviation), 1000, random), 0));
  EXPECT_FALSE(drift.Add(Sample(SquaredError(1), 1'000'000, random), 0));
  EXPECT_FALSE(drift.Add(std::vector{1e30, HUGE_VAL, std::nan("")}, 0));
  EXPECT_FALSE(drift.Add(Sample(SquaredError(1), 1000, random), 0));
  EXPECT_TRUE(drift.Add(Sample(SquaredError(3), 500, random), 0));
}

// As the server samples them: 125 values stand for 500 rows.
bool Flags(InputDrift& drift, const Column& column) {
  std::vector<uint32_t> all(column.rows());
  std::iota(all.begin(), all.end(), 0);
  return !drift.Add(Table({{"x", column}}), all).empty();
}

TEST(InputDrift, FindsAShiftASpreadGapsOrANewValueAndIsOtherwiseQuiet) {
  const Draw zero = [](Random&) { return 0; };
  const std::pair<Draw, Draw> cases[] = {
      {Normal(5, 1), Normal(6.5, 1)},
      {Normal(1e9, 1), Normal(1e9, 6)},
      {Normal(0, 1), [](Random& random) { return random.Below(3) == 0 ? NAN : random.Normal(); }},
      {zero, [](Random& random) { return -static_cast<double>(random.Below(2)); }}};
  for (uint64_t seed = 0; const auto& [before, after] : cases) {
    Random random(++seed);
    InputDrift drift({{"x", ColumnType::kNumber}});
    EXPECT_FALSE(Flags(drift, NumberColumn(Sample(before, 250'000, random)))) << seed;
    EXPECT_TRUE(Flags(drift, NumberColumn(Sample(after, 125, random)))) << seed;
    EXPECT_FALSE(Flags(drift, NumberColumn(Sample(after, 10'000, random)))) << seed;
  }
}

TEST(InputDrift, FindsASmallShiftInTime) {
  Random random(1);
  InputDrift drift({{"x", ColumnType::kNumber}});
  EXPECT_FALSE(Flags(drift, NumberColumn(Sample(Normal(0, 1), 20'000, random))));
  EXPECT_TRUE(Flags(drift, NumberColumn(Sample(Normal(0.35, 1), 3000, random))));
}

TEST(InputDrift, TakesACategoryAsTheSameInAnyTypeAndCountsItsGaps) {
  InputDrift drift({{"x", ColumnType::kCategory}});
  std::vector<std::string> words;
  std::vector<double> numbers;
  for (int row = 0; row < 1000; ++row) {
    words.push_back(row % 4 == 0 ? "" : std::to_string(row % 4));
    numbers.push_back(row % 4 == 0 ? NAN : static_cast<float>(row % 4));
  }
  EXPECT_FALSE(Flags(drift, Labels(words)));
  EXPECT_FALSE(Flags(drift, NumberColumn(numbers)));
  EXPECT_DOUBLE_EQ(drift.MissingRates().at(0).second, 0.25);
  EXPECT_TRUE(Flags(drift, Labels(std::vector<std::string>(125, "new"))));
}

// Student's sleep data, whose mean difference of 1.58 has the 95% interval 0.7001 to 2.4599.
TEST(PairedLosses, MatchesThePublishedInterval) {
  const double second[] = {1.9, 0.8, 1.1, 0.1, -0.1, 4.4, 5.5, 1.6, 4.6, 3.4};
  const double first[] = {0.7, -1.6, -0.2, -1.2, -0.1, 3.4, 3.7, 0.8, 0.0, 2.0};
  PairedLosses paired;
  for (size_t i = 0; i < 10; ++i) paired.Add(second[i], first[i]);
  const PairedLosses::Gain gain = paired.Compare(0.95).value();
  EXPECT_NEAR(gain.estimate * 2.33, 1.58, 1e-9);
  EXPECT_NEAR(gain.lower * 2.33, 0.7001, 1e-4);
  EXPECT_NEAR(gain.upper * 2.33, 2.4599, 1e-4);
}

}  // namespace
}  // namespace learnd
