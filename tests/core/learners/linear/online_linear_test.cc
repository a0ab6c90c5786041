#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>
#include <numeric>

#include "absl/functional/function_ref.h"
#include "core/math/loss.h"
#include "core/math/random.h"
#include "tests/core/learners/online/stream.h"

namespace learnd {
namespace {

Recipe Linear(Settings settings = {}) { return {"online_linear", std::move(settings)}; }

enum class Outcome : uint8_t { kLabel, kAmount };

// Gaussian columns x0, x1, ... whose margin is their sum with alternating signs, scaled to have a
// standard deviation of 2, and negated after each `drift_rows`.
struct Generated {
  Generated(Outcome outcome, size_t rows, size_t width, size_t drift_rows = SIZE_MAX) {
    Random random(rows + width);
    std::vector<std::vector<double>> x(width);
    std::vector<double> y;
    for (size_t row = 0; row < rows; ++row) {
      double margin = 0;
      for (size_t i = 0; i < width; ++i) {
        x[i].push_back(random.Normal());
        margin += ((i + row / drift_rows) % 2 == 0 ? 2 : -2) * x[i].back() / std::sqrt(width);
      }
      if (outcome == Outcome::kLabel) {
        y.push_back(random.Uniform() < Sigmoid(margin) ? 1 : 0);
        best_loss += LogisticLoss(margin, y.back()).value / static_cast<double>(rows);
      } else {
        y.push_back(3 + margin + random.Normal());
      }
    }
    std::vector<NamedColumn> columns = {{"y", NumberColumn(y)}};
    for (size_t i = 0; i < width; ++i)
      columns.push_back({absl::StrCat("x", i), NumberColumn(x[i])});
    table = Table(columns);
    metric = outcome == Outcome::kLabel ? "log_loss" : "rmse";
    if (outcome == Outcome::kAmount) best_loss = 1;
  }

  // With change(row, value) for each value of the column `name`.
  Table Changed(const std::string& name, absl::FunctionRef<double(size_t, double)> change) const {
    std::vector<double> values(table.rows());
    const Column& column = *table.Find(name);
    for (size_t row = 0; row < values.size(); ++row) values[row] = change(row, column.number(row));
    return WithColumn(table, name, NumberColumn(values));
  }
  double RunningLoss(const Table& rows, const Settings& settings = {}) const {
    return Stream::Of(Linear(settings), rows).Running(metric);
  }

  Table table;
  std::string metric;
  double best_loss = 0;  // Of the model that made the data.
};

double Coefficient(const Stream& stream, const std::string& name) {
  return stream.model().Describe().at("coefficients").at(name);
}

class BothTasks : public testing::TestWithParam<Outcome> {};

TEST_P(BothTasks, ComesCloseToTheTrueModelOnASteadyStream) {
  for (const size_t width : {2, 15, 16, 40}) {
    const Generated data(GetParam(), 20'000, width);
    EXPECT_LT(data.RunningLoss(data.table), 1.025 * data.best_loss) << width;
  }
}

TEST_P(BothTasks, EveryRuleLearnsWithEveryScale) {
  const Generated data(GetParam(), 10'000, 5);
  for (const char* rule : {"adaptive", "sgd", "ftrl"}) {
    for (const char* scale : {"none", "standard", "range"}) {
      EXPECT_LT(data.RunningLoss(data.table, {{"rule", rule}, {"scale", scale}}),
                1.15 * data.best_loss)
          << rule << " " << scale;
    }
  }
}

TEST_P(BothTasks, FollowsDrift) {
  const Generated data(GetParam(), 20'000, 5, 4000);
  EXPECT_LT(data.RunningLoss(data.table), 1.2 * data.best_loss);
}

TEST_P(BothTasks, AnUnscaledColumnOrAUnixTimeCostsUnderOnePercent) {
  const Generated data(GetParam(), 20'000, 5);
  const double plain = data.RunningLoss(data.table);
  std::vector<double> times(data.table.rows());
  std::iota(times.begin(), times.end(), 1.7e9);
  for (const Table& rows : {data.Changed("x0", [](size_t, double x) { return x * 1e9; }),
                            data.Changed("x0", [](size_t, double x) { return x * 1e-42; }),
                            data.Changed("x0", [](size_t, double x) { return x + 1.7e9; }),
                            WithColumn(data.table, "time", NumberColumn(times))}) {
    EXPECT_NEAR(data.RunningLoss(rows), plain, 0.01 * plain);
  }
}

TEST_P(BothTasks, OneTinyOrHugeValueDoesNoLastingHarm) {
  const Generated data(GetParam(), 3000, 5);
  const double clean = Stream::Of(Linear(), data.table).Evaluate(data.table, data.metric);
  for (const char* column : {"x0", "y"}) {
    if (GetParam() == Outcome::kLabel && column == std::string("y")) continue;
    for (const double odd : {5e-324, 1e-42, 1e19, -1e38, 1e300, double{INFINITY}}) {
      for (const size_t at : {0, 1, 30, 2500}) {
        const Table rows =
            data.Changed(column, [&](size_t row, double x) { return row == at ? odd : x; });
        EXPECT_LT(Stream::Of(Linear(), rows).Evaluate(data.table, data.metric), 1.02 * clean)
            << column << " is " << odd << " in row " << at;
      }
    }
  }
}

TEST_P(BothTasks, StaysAccurateOverTenMillionRows) {
#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
  constexpr int kPasses = 3;
#else
  constexpr int kPasses = 100;
#endif
  const Generated data(GetParam(), 100'000, 5);
  const Table rows = data.Changed("x0", [](size_t row, double x) {
    return row % 20'011 == 0 ? 1e19 : row % 20'021 == 0 ? 1e-42 : x;
  });
  Stream stream = Must(Stream::Start(Linear(), rows));
  for (int pass = 0; pass < kPasses; ++pass) EXPECT_TRUE(stream.Learn(rows).refused.empty());
  EXPECT_LT(stream.Evaluate(data.table, data.metric), 1.01 * data.best_loss);
}

TEST_P(BothTasks, DependsOnlyOnTheRatiosOfWeights) {
  const Generated data(GetParam(), 3000, 3);
  const auto coefficient = [&](double weight) {
    const Column weights = NumberColumn(std::vector<double>(3000, weight));
    return Coefficient(Stream::Of(Linear(), WithColumn(data.table, "w", weights)), "x0");
  };
  EXPECT_NEAR(coefficient(1e6), coefficient(1e-3), 1e-3);
}

INSTANTIATE_TEST_SUITE_P(OnlineLinear, BothTasks,
                         testing::Values(Outcome::kLabel, Outcome::kAmount),
                         [](const auto& task) { return task.index == 0 ? "Labels" : "Amounts"; });

TEST(OnlineLinear, WeightsCountAsRepeatedRows) {
  std::vector<double> y;
  std::vector<double> w;
  Random random(1);
  for (int row = 0; row < 20'000; ++row) {
    y.push_back(static_cast<double>(random.Below(2)));
    w.push_back(y.back() == 1 ? 9 : 1);
  }
  const Table rows({{"x", NumberColumn(std::vector<double>(y.size(), 1))},
                    {"y", NumberColumn(y)},
                    {"w", NumberColumn(w)}});
  EXPECT_NEAR(Stream::Of(Linear(), rows).Probability(rows, 0, 1), 0.9, 0.02);
  const Table amount = Must(Stream::Of(Linear({{"task", "regression"}}), rows).Predict(rows));
  EXPECT_NEAR(amount.column(0).number(0), 0.9, 0.03);
}

TEST(OnlineLinear, DescribesCoefficientsInTheUnitsOfTheInput) {
  Random random(1);
  std::vector<double> area;
  std::vector<std::string> towns;
  SparseBuilder extras;
  std::vector<double> y;
  for (int row = 0; row < 30'000; ++row) {
    const auto extra = static_cast<float>(1000 * random.Below(4));
    area.push_back(100 + 20 * random.Normal());
    towns.emplace_back(random.Below(2) == 0 ? "Ayr" : "Ely");
    extras.Add(17, extra);
    extras.EndRow();
    y.push_back(5000 + 30 * area.back() + (towns.back() == "Ely" ? 400 : 0) - 0.2 * extra +
                10 * random.Normal());
  }
  const Table rows({{"area", NumberColumn(area)},
                    {"town", Labels(towns)},
                    {"extras", std::move(extras).Finish()},
                    {"y", NumberColumn(y)}});
  const Stream stream = Stream::Of(Linear(), rows);
  EXPECT_NEAR(Coefficient(stream, "area"), 30, 0.1);
  EXPECT_NEAR(Coefficient(stream, "extras[17]"), -0.2, 0.002);
  EXPECT_NEAR(Coefficient(stream, "town=Ely") - Coefficient(stream, "town=Ayr"), 400, 4);

  // Far outside the data, the coefficients still say what Predict does.
  const Table far(
      {{"area", NumberColumn({1000})}, {"town", Labels({"Ely"})}, {"extras", NumberColumn({NAN})}});
  EXPECT_NEAR(Must(stream.Predict(far)).column(0).number(0),
              Coefficient(stream, "intercept") + 1000 * Coefficient(stream, "area") +
                  Coefficient(stream, "town=Ely"),
              0.05);
}

TEST(OnlineLinear, DescribesTheLogOddsOfTheLaterLabelWhicheverCameFirst) {
  const Generated data(Outcome::kLabel, 10'000, 1);
  EXPECT_NEAR(Coefficient(Stream::Of(Linear(), data.table), "x0"), 2, 0.2);
  const Table flipped = data.Changed("y", [](size_t, double y) { return 1 - y; });
  EXPECT_NEAR(Coefficient(Stream::Of(Linear(), flipped), "x0"), -2, 0.2);
}

TEST(OnlineLinear, LearnsPolynomialTerms) {
  const Generated data(Outcome::kAmount, 20'000, 2);
  const Column& x0 = *data.table.Find("x0");
  const Column& x1 = *data.table.Find("x1");
  const Table rows = data.Changed("y", [&](size_t row, double y) {
    return y + x0.number(row) * (2 * x0.number(row) - x1.number(row));
  });
  const Stream stream = Stream::Of(Linear({{"degree", "2"}}), rows);
  EXPECT_NEAR(Coefficient(stream, "x0^2"), 2, 0.05);
  EXPECT_NEAR(Coefficient(stream, "x0*x1"), -1, 0.05);
  EXPECT_NEAR(Coefficient(stream, "intercept"), 3, 0.1);
}

TEST(OnlineLinear, LearnsACurveFarFromTheOrigin) {
  const Generated data(Outcome::kAmount, 10'000, 1);
  const Column& x0 = *data.table.Find("x0");
  const Table curve =
      data.Changed("y", [&](size_t row, double y) { return y + 3 * std::pow(x0.number(row), 2); });
  const Table rows = WithColumn(
      curve, "x0", *data.Changed("x0", [](size_t, double x) { return x + 2000; }).Find("x0"));
  const Stream stream = Stream::Of(Linear({{"degree", "2"}}), rows);
  EXPECT_LT(stream.Evaluate(rows, "rmse"), 1.02);
  EXPECT_NEAR(Coefficient(stream, "x0^2"), 3, 0.05);
  EXPECT_NEAR(Coefficient(stream, "x0"), 2 - 6 * 2000, 200);
}

const Table kThreeRows({{"x", NumberColumn({2, -1, 0.5})}, {"y", NumberColumn({3, 0.5, -1})}});

TEST(OnlineLinear, SgdIsTheTextbookRule) {
  const Stream stream = Stream::Of(
      Linear({{"rule", "sgd"}, {"learning_rate", "0.1"}, {"scale", "none"}}), kThreeRows);
  double weight = 0;
  double intercept = 0;
  for (size_t row = 0; row < 3; ++row) {
    const double x = kThreeRows.column(0).number(row);
    const double error = weight * x + intercept - kThreeRows.column(1).number(row);
    weight -= 0.1 * error * x;
    intercept -= 0.1 * error;
  }
  EXPECT_NEAR(Coefficient(stream, "x"), weight, 1e-6);
  EXPECT_NEAR(Coefficient(stream, "intercept"), intercept, 1e-6);
}

TEST(OnlineLinear, FtrlIsThePublishedRule) {
  const Stream stream = Stream::Of(Linear({{"rule", "ftrl"},
                                           {"learning_rate", "0.5"},
                                           {"l1", "0.3"},
                                           {"l2", "2"},
                                           {"scale", "none"}}),
                                   kThreeRows);
  std::array<double, 2> z{};
  std::array<double, 2> n{};
  const auto w = [&](size_t i) {
    return -SoftThreshold(z[i], 0.3) / ((1 + std::sqrt(n[i])) / 0.5 + 2);
  };
  for (size_t row = 0; row < 3; ++row) {
    const std::array x = {kThreeRows.column(0).number(row), 1.0};
    const double error = w(0) * x[0] + w(1) - kThreeRows.column(1).number(row);
    for (size_t i = 0; i < 2; ++i) {
      const double g = error * x[i];
      z[i] += g - (std::sqrt(n[i] + g * g) - std::sqrt(n[i])) / 0.5 * w(i);
      n[i] += g * g;
    }
  }
  EXPECT_NEAR(Coefficient(stream, "x"), w(0), 1e-6);
  EXPECT_NEAR(Coefficient(stream, "intercept"), w(1), 1e-6);
  EXPECT_TRUE(IsInvalid(Stream::Start(Linear({{"l1", "1"}}), kThreeRows), "need rule=ftrl"));
}

TEST(OnlineLinear, RefusesTheRowsOnWhichSgdWouldOverflow) {
  const Generated data(Outcome::kAmount, 200, 2);
  const Recipe recipe = Linear({{"rule", "sgd"}, {"learning_rate", "100"}, {"scale", "none"}});
  Stream stream = Must(Stream::Start(recipe, data.table));
  EXPECT_THAT(stream.Learn(data.table).refused.at(0).reason, testing::HasSubstr("learning_rate"));
  EXPECT_TRUE(std::isfinite(Coefficient(stream, "x0")));
}

// The class is the largest of the first `classes` columns.
Table Largest(const Generated& data, size_t classes) {
  return data.Changed("y", [&](size_t row, double) {
    size_t best = 0;
    for (size_t i = 1; i < classes; ++i) {
      if (data.table.column(1 + i).number(row) > data.table.column(1 + best).number(row)) best = i;
    }
    return static_cast<double>(best);
  });
}

TEST(OnlineLinear, LearnsClassesThatAppearLate) {
  const Generated data(Outcome::kLabel, 4000, 5);
  Stream stream = Stream::Of(Linear(), Largest(data, 2));
  stream.Learn(Largest(data, 5));
  EXPECT_GT(stream.Evaluate(Largest(Generated(Outcome::kLabel, 1000, 5), 5), "accuracy"), 0.92);
}

TEST(OnlineLinear, StartsFromAnArchiveSortedByClassAndCarriesOn) {
  const Table rows = Largest(Generated(Outcome::kLabel, 1000, 4), 4);
  std::vector<uint32_t> order(rows.rows());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, {}, [&](uint32_t row) { return rows.Find("y")->number(row); });
  Stream stream = Must(Stream::Fit(Linear(), rows.Select(order)));
  stream.Learn(Largest(Generated(Outcome::kLabel, 300, 4), 4));
  EXPECT_GT(stream.Running("accuracy"), 0.92);
  EXPECT_EQ(stream.model().Describe()["rows_learned"], 1300);
}

TEST(OnlineLinear, ScalesSparseFeaturesAndIgnoresNewOnes) {
  const Generated data(Outcome::kLabel, 5000, 2);
  const auto sparse = [&](float factor, uint32_t first_extra) {
    SparseBuilder builder;
    for (uint32_t row = 0; row < data.table.rows(); ++row) {
      builder.Add(0, factor * static_cast<float>(data.table.Find("x0")->number(row)));
      builder.Add(1, static_cast<float>(data.table.Find("x1")->number(row)));
      if (first_extra > 0) builder.Add(first_extra + row, 1e19F);
      builder.EndRow();
    }
    return Table({{"x", std::move(builder).Finish()}, {"y", *data.table.Find("y")}});
  };
  EXPECT_LT(data.RunningLoss(sparse(1e9, 0)), 1.03 * data.best_loss);
  EXPECT_LT(data.RunningLoss(sparse(1, 2)), 1.03 * data.best_loss);
  const Stream stream = Stream::Of(Linear(), sparse(1, 0));
  EXPECT_EQ(stream.Probability(sparse(1, 2), 9, 0), stream.Probability(sparse(1, 0), 9, 0));
}

}  // namespace
}  // namespace learnd
