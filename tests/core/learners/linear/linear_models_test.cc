// Reference values are from scikit-learn 1.8 and SciPy on the same rows, run to convergence.

#include <cmath>
#include <nlohmann/json.hpp>

#include "core/catalog.h"
#include "core/math/random.h"
#include "tests/support/status.h"
#include "tests/support/tables.h"

namespace learnd {
namespace {

using testing::DoubleNear;
using testing::Pointwise;

template <class Cell>
Column Tabulate(size_t rows, const Cell& cell) {
  std::vector<double> values;
  for (size_t row = 0; row < rows; ++row) values.push_back(cell(static_cast<double>(row)));
  return NumberColumn(std::move(values));
}

double A(double i) { return std::sin(i); }
double B(double i) { return std::cos(1.3 * i) + 0.5 * std::sin(i); }
double Amount(double i) { return 1 + 2 * A(i) - B(i) + 0.5 * std::sin(7.7 * i); }
double Latent(double i) { return A(i) - B(i) + std::sin(7.7 * i); }
double TwoLabels(double i) { return Latent(i) > 0 ? 1 : 0; }
double ThreeLabels(double i) { return Latent(i) > 0.5 ? 2 : Latent(i) > -0.5 ? 1 : 0; }

Dataset Problem(double (*target)(double)) {
  constexpr size_t kRows = 120;
  return WithTarget(Table({{"a", Tabulate(kRows, A)},
                           {"b", Tabulate(kRows, B)},
                           {"c", Tabulate(kRows, [](double i) { return std::fmod(i, 7) / 3 - 1; })},
                           {"y", Tabulate(kRows, target)}}),
                    "y");
}

absl::StatusOr<std::unique_ptr<Model>> Fit(const std::string& learner, const Dataset& data,
                                           const Settings& settings = {}) {
  ASSIGN_OR_RETURN(const auto made, StandardCatalog().Create({learner, settings}));
  FitContext context;
  ASSIGN_OR_RETURN(FitResult fit, made->Fit(data, context));
  return std::move(fit.model);
}

Json Coefficients(const std::string& learner, const Dataset& data, const Settings& settings = {}) {
  return Must(Fit(learner, data, settings))->Describe().at("coefficients");
}

std::vector<double> Abc(const Json& terms) {
  return {terms.value("intercept", 0.0), terms.at("a"), terms.at("b"), terms.at("c")};
}

Table Predict(const Model& model, const Table& rows, double interval = 0) {
  PredictContext context{interval};
  return Must(model.Predict(rows, context));
}

struct Reference {
  std::string learner;
  double (*target)(double);
  Settings settings;
  std::vector<double> coefficients;  // With three labels, of the last.
};

TEST(LinearModels, EverySolverFindsTheReferenceOptimum) {
  const std::vector<Reference> references = {
      {"linear", Amount, {}, {0.99954084, 1.98168804, -0.96956901, 0.00654428}},
      {"linear", Amount, {{"intercept", "false"}}, {0, 1.98242505, -0.97465201, -0.01189853}},
      {"linear", Amount, {{"l2", "0.1"}}, {0.99999015, 1.5409671, -0.68917246, 0.00804877}},
      {"linear", Amount, {{"l1", "0.05"}}, {0.99977506, 1.81311084, -0.82346957, 0}},
      {"linear", Amount, {{"l1", "0.05"}, {"l2", "0.1"}}, {1.00014661, 1.41388315, -0.57716654, 0}},
      {"logistic",
       TwoLabels,
       {{"l2", "0.05"}},
       {-0.04091498, 0.89656701, -0.88047011, -0.17764208}},
      {"logistic", TwoLabels, {{"l1", "0.03"}}, {-0.04198231, 1.15861278, -1.10075831, 0}},
      {"logistic",
       ThreeLabels,
       {{"l2", "0.05"}},
       {-0.09607178, 0.7638836, -0.86730025, -0.00612768}},
      {"logistic",
       ThreeLabels,
       {{"l1", "0.02"}, {"l2", "0.01"}},
       {-0.12468911, 1.01344916, -1.09153695, 0}},
      {"logistic",
       ThreeLabels,
       {{"l2", "0.05"}, {"multiclass", "one_versus_all"}},
       {-0.84440523, 0.91191679, -1.0646821, 0.00073869}}};
  for (auto [learner, target, settings, expected] : references) {
    settings["scale"] = "none";
    for (const std::string solver : {"auto", "coordinate", "lbfgs", "gd", "minibatch", "sgd"}) {
      settings["solver"] = solver;
      SCOPED_TRACE(learner + testing::PrintToString(settings));
      const Json found = Coefficients(learner, Problem(target), settings);
      const bool noisy = solver == "minibatch" || solver == "sgd";
      std::vector<double> values = Abc(target == ThreeLabels ? found.at("2") : found);
      if (target == ThreeLabels && !settings.contains("multiclass")) {
        // Softmax ignores a shift of all its intercepts, and the reference's add up to 0.
        for (const Json& label : found) values[0] -= label.at("intercept").get<double>() / 3;
      }
      EXPECT_THAT(values, Pointwise(DoubleNear(solver == "sgd" ? 0.08
                                               : noisy         ? 0.03
                                                               : 1e-5),
                                    expected));
      if (!noisy) {
        EXPECT_EQ(values[3] == 0, expected[3] == 0);
      }
    }
  }
}

TEST(Linear, WeightsStandardErrorsAndIntervalsMatchTheReference) {
  Dataset data = Problem(Amount);
  const auto model = Must(Fit("linear", data));
  EXPECT_THAT(Abc(model->Describe().at("standard_errors")),
              Pointwise(DoubleNear(1e-12), {0.03273903460210315, 0.051186173717432816,
                                            0.04619834209387875, 0.04886971680316085}));
  const Table output = Predict(*model, data.table, 0.95);
  EXPECT_NEAR(output.Find("upper")->number(5) - output.Find("prediction")->number(5),
              0.7268615330333951, 1e-9);
  EXPECT_NEAR(output.Find("upper")->number(5) - output.Find("lower")->number(5),
              2 * 0.7268615330333951, 1e-9);

  data.table =
      WithColumn(data.table, "w", Tabulate(120, [](double i) { return 1 + std::fmod(i, 3); }));
  data.use.roles[kWeightRole] = "w";
  EXPECT_THAT(Abc(Coefficients("linear", data)),
              Pointwise(DoubleNear(1e-7), {1.00041476, 1.98279139, -0.96821166, 0.00098321}));
}

TEST(Linear, ARepeatedColumnSharesItsCoefficientAndAConstantGetsNone) {
  Dataset data = Problem(Amount);
  data.table = WithColumn(WithColumn(data.table, "again", Tabulate(120, A)), "same",
                          Tabulate(120, [](double) { return 5.0; }));
  const Json found = Coefficients("linear", data);
  EXPECT_NEAR(found.at("a"), 1.98168804 / 2, 1e-7);
  EXPECT_NEAR(found.at("again"), 1.98168804 / 2, 1e-7);
  EXPECT_EQ(found.at("same"), 0);
}

TEST(Linear, MoreColumnsThanRowsAreFittedExactly) {
  for (const size_t width : {100, 3000}) {
    Random random(width);
    std::vector<double> values(20 * width);
    for (double& value : values) value = random.Normal();
    const Table table(
        {{"v", Column::Vectors(Buffer<double>(values), width)}, {"y", Tabulate(20, Amount)}});
    const Table output = Predict(*Must(Fit("linear", WithTarget(table, "y"))), table);
    for (size_t row = 0; row < 20; ++row)
      EXPECT_NEAR(output.column(0).number(row), Amount(row), 1e-5) << width;
  }
}

// The powers of these x have a condition number beyond 1e15. Every y is exact in a double.
TEST(Linear, KeepsEveryTermOfAnIllConditionedPolynomial) {
  // From x near 5,000, the low terms lie beyond even extended precision; the high ones do not.
  for (const auto& [degree, first, lowest] :
       {std::tuple(10, -5.0, 0), std::tuple(8, 20.0, 0), std::tuple(4, 5000.0, 3)}) {
    const auto x = [start = first](double i) { return start + i; };
    const auto y = [&, powers = degree](double i) {
      double sum = 0;
      for (int power = 0; power <= powers; ++power) sum = sum * x(i) + 1;
      return sum;
    };
    const Dataset data = WithTarget(Table({{"x", Tabulate(31, x)}, {"y", Tabulate(31, y)}}), "y");
    const Json found = Coefficients("linear", data, {{"degree", std::to_string(degree)}});
    EXPECT_EQ(found.size(), degree + 1);
    for (int power = lowest; power <= degree; ++power) {
      const std::string term = power == 0   ? "intercept"
                               : power == 1 ? "x"
                                            : absl::StrCat("x^", power);
      EXPECT_NEAR(found.at(term), 1, 1e-2) << degree << " " << term;
    }
  }
}

TEST(Linear, BytesAndDoublesGiveTheSameFit) {
  constexpr size_t kRows = 5001;
  constexpr size_t kWidth = 37;
  Random random(1);
  std::vector<uint8_t> bytes(kRows * kWidth);
  for (uint8_t& value : bytes) value = random.Below(256);
  const Column y =
      Tabulate(kRows, [&](double i) { return bytes[static_cast<size_t>(i) * kWidth] + Amount(i); });
  const auto fit = [&](const NumberBuffer& values) {
    return Coefficients("linear",
                        WithTarget(Table({{"v", Column::Vectors(values, kWidth)}, {"y", y}}), "y"),
                        {{"l2", "0.1"}, {"scale", "standard"}});
  };
  const Json expected = fit(Buffer<double>(std::vector<double>(bytes.begin(), bytes.end())));
  const Json found = fit(Buffer<uint8_t>(bytes));
  for (const auto& [term, value] : expected.items())
    EXPECT_NEAR(found.at(term), value, 1e-10) << term;
}

TEST(Linear, DivergenceNamesTheLearningRate) {
  for (const char* solver : {"gd", "sgd"}) {
    EXPECT_TRUE(
        IsInvalid(Fit("linear", Problem(Amount), {{"solver", solver}, {"learning_rate", "1000"}}),
                  "learning_rate"));
  }
}

TEST(Logistic, ClassWeightsActAsRowWeightsAndTheThresholdMovesOnlyDecisions) {
  const Dataset plain = Problem(TwoLabels);
  Dataset weighted = plain;
  weighted.table =
      WithColumn(plain.table, "w", Tabulate(120, [](double i) { return 1 + 4 * TwoLabels(i); }));
  weighted.use.roles[kWeightRole] = "w";
  const std::vector<double> by_class =
      Abc(Coefficients("logistic", plain, {{"class_weights", "1:5"}}));
  EXPECT_THAT(by_class, Pointwise(DoubleNear(1e-9), Abc(Coefficients("logistic", weighted))));
  EXPECT_GT(by_class[0], Abc(Coefficients("logistic", plain))[0] + 1);

  const Table usual = Predict(*Must(Fit("logistic", plain)), plain.table);
  const Table strict = Predict(*Must(Fit("logistic", plain, {{"threshold", "0.8"}})), plain.table);
  for (size_t row = 0; row < usual.rows(); ++row) {
    const double probability = usual.column(1).number(row, 1);
    EXPECT_EQ(strict.column(1).number(row, 1), probability);
    EXPECT_EQ(strict.column(0).text(row), probability > 0.8 ? "1" : "0");
  }
}

TEST(Preprocessing, ProductsOrdinalsAndCategoriesAreReportedInTheInputsUnits) {
  std::vector<std::string> sizes;
  std::vector<std::string> colours;
  for (size_t i = 0; i < 120; ++i) {
    sizes.emplace_back(i % 3 == 0 ? "small" : i % 3 == 1 ? "medium" : "large");
    colours.emplace_back(i % 2 == 0 ? "red" : "blue");
  }
  const auto y = [](double i) {
    return 3 + 0.5 * (1000 * A(i)) * B(i) + 4 * std::fmod(i, 3) + 7 * std::fmod(i, 2);
  };
  const Table table({{"a", Tabulate(120, [](double i) { return 1000 * A(i); })},
                     {"b", Tabulate(120, B)},
                     {"size", Labels(sizes)},
                     {"colour", Labels(colours)},
                     {"y", Tabulate(120, y)}});
  const Json found = Coefficients("linear", WithTarget(table, "y"),
                                  {{"degree", "2"}, {"ordinal", "size:small<medium<large"}});
  EXPECT_NEAR(found.at("a*b"), 0.5, 1e-9);
  EXPECT_NEAR(found.at("a^2"), 0, 1e-9);
  EXPECT_NEAR(found.at("size"), 4, 1e-9);
  EXPECT_NEAR(found.at("colour=blue").get<double>() - found.at("colour=red").get<double>(), 7,
              1e-9);
}

TEST(Preprocessing, AGapTakesTheTrainingMean) {
  const auto model = Must(Fit("linear", WithTarget(Table({{"x", NumberColumn({1, 2, 6, NAN})},
                                                          {"y", NumberColumn({2, 4, 12, 6})}}),
                                                   "y")));
  EXPECT_NEAR(Predict(*model, Table({{"x", NumberColumn({NAN, 100})}})).column(0).number(0), 6,
              1e-12);
}

// With one feature of spread s after scaling, ridge shrinks its slope by s^2 / (s^2 + l2).
TEST(Preprocessing, TheScaleDecidesWhatAPenaltyMeans) {
  const Dataset data = WithTarget(
      Table({{"x", NumberColumn({0, 0, 6, 6})}, {"y", NumberColumn({0, 0, 6, 6})}}), "y");
  for (const auto& [scale, variance] :
       {std::pair("none", 9.0), std::pair("standard", 1.0), std::pair("range", 0.25)}) {
    EXPECT_NEAR(Coefficients("linear", data, {{"l2", "1"}, {"scale", scale}}).at("x"),
                variance / (variance + 1), 1e-12);
  }
}

}  // namespace
}  // namespace learnd
