#include "core/features/running_scaler.h"

#include <cmath>

#include "absl/functional/function_ref.h"
#include "core/math/random.h"
#include "tests/support/status.h"

namespace learnd {
namespace {

using Spread = RunningScaler::Spread;

// Of value(row, standard normal noise).
RunningScaler After(int rows, absl::FunctionRef<double(int, double)> value,
                    Spread spread = Spread::kStandardDeviation) {
  RunningScaler scaler(spread, 1, 1);
  Random random(1);
  for (int row = 0; row < rows; ++row) scaler.Add(std::array{value(row, random.Normal())});
  return scaler;
}

void ExpectAbout(const RunningScaler& scaler, double centre, double spread) {
  EXPECT_NEAR(scaler.centre(0), centre, 0.3 * spread);
  EXPECT_NEAR(scaler.spread(0), spread, 0.3 * spread);
}

TEST(RunningScaler, FindsCentreAndSpreadAtAnySizeAndSkipsGaps) {
  ExpectAbout(After(2000, [](int, double z) { return 1e-40 * z; }), 0, 1e-40);
  ExpectAbout(After(2000, [](int, double z) { return 1.7e12 + z; }), 1.7e12, 1);
  ExpectAbout(After(2000, [](int row, double z) { return row % 3 == 0 ? NAN : 5 + 2 * z; }), 5, 2);
  ExpectAbout(After(2000, [](int row, double) { return row % 11; }, Spread::kRange), 5, 10);
}

TEST(RunningScaler, ForgetsAWildValueWhereverItComes) {
  for (const int wild : {0, 1, 2, 5, 40, 200}) {
    SCOPED_TRACE(wild);
    ExpectAbout(After(400, [&](int row, double z) { return row == wild ? 1e19 : z; }), 0, 1);
  }
}

TEST(RunningScaler, FollowsAColumnThatMovesOrStartsToVary) {
  ExpectAbout(After(22'000, [](int row, double z) { return row < 20'000 ? z : 1e9 * z; }), 0, 1e9);
  ExpectAbout(After(22'000, [](int row, double z) { return row < 20'000 ? z : 1e6 + z; }), 1e6, 1);
  ExpectAbout(After(20'300, [](int row, double z) { return row < 20'000 ? 0.3 : z; }), 0, 1);
}

TEST(RunningScaler, KeepsARareValueWithinReach) {
  const RunningScaler scaler = After(100'000, [](int row, double) { return row % 3000 == 7; });
  EXPECT_LE(scaler.inverse_spread(0), RunningScaler::kReach);
}

TEST(RunningScaler, ReportsHowARevisionChangesScaledValues) {
  RunningScaler scaler = After(200, [](int, double z) { return z; });
  const auto scaled = [&] {
    float value = 0;
    scaler.Scale(std::array{2.0}, 100, &value);
    return value;
  };
  int revisions = 0;
  for (int row = 0; row < 2000; ++row) {
    const float before = scaled();
    for (const auto& revision : scaler.Add(std::array{row % 7 * 1.0})) {
      EXPECT_NEAR(before, scaled() * revision.ratio + revision.shift, 1e-5);
      ++revisions;
    }
  }
  EXPECT_GT(revisions, 2);
}

}  // namespace
}  // namespace learnd
