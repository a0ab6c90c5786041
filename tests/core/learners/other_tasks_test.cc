// The mathematics of projections, rules, sequences, networks and policies. tests/system compares
// the clusterings with scikit-learn's.

#include <map>
#include <nlohmann/json.hpp>
#include <numeric>

#include "core/catalog.h"
#include "core/learners/association/itemsets.h"
#include "core/learners/sequence/trellis.h"
#include "core/math/eigenvectors.h"
#include "tests/support/examples.h"
#include "tests/support/status.h"
#include "tests/support/tables.h"

namespace learnd {
namespace {

std::unique_ptr<Model> Fit(const Recipe& recipe, const Dataset& data) {
  FitContext context;
  return Must(Must(StandardCatalog().Create(recipe))->Fit(data, context)).model;
}

Table Predict(const Model& model, const Table& rows) {
  PredictContext context;
  return Must(model.Predict(rows, context));
}

TEST(EigenSystem, GivesOrthonormalVectorsEvenForRepeatedAndZeroValues) {
  constexpr size_t kSide = 40;
  Random random(1);
  Symmetric a = {kSide, Doubles(kSide * kSide)};
  // A balanced category of 20 levels, 12 related numbers and 8 constants.
  std::vector<double> factors(kSide * 5);
  for (double& factor : factors) factor = random.Normal();
  for (size_t i = 0; i < 32; ++i) {
    for (size_t j = i < 20 ? 0 : 20; j <= i; ++j) {
      a(i, j) =
          i < 20 ? (i == j ? 1 : 0) - 0.05 : kernels::Dot(&factors[5 * i], &factors[5 * j], 5);
    }
  }
  const EigenSystem system = Must(EigenSystem::Of(a, FitContext()));
  Columns vectors = Must(system.Vectors(kSide, FitContext()));
  EXPECT_TRUE(std::ranges::is_sorted(system.values(), std::greater()));
  for (size_t k = 0; k < kSide; ++k) {
    for (size_t i = 0; i < kSide; ++i) {
      double product = 0;
      for (size_t j = 0; j < kSide; ++j)
        product += a(std::max(i, j), std::min(i, j)) * vectors(j, k);
      ASSERT_NEAR(product, system.values()[k] * vectors(i, k), 1e-9) << k;
      ASSERT_NEAR(kernels::Dot(&vectors(0, i), &vectors(0, k), kSide), i == k ? 1 : 0, 1e-10);
    }
  }
}

TEST(Pipeline, EqualsItsStepsFittedByHand) {
  const Dataset data = {ExampleRows(300), TargetY()};
  const Recipe pca = {"pca", {{"components", "3"}}};
  const auto first = Fit(pca, data);
  const auto second =
      Fit({"logistic"},
          WithTarget(WithColumn(Predict(*first, data.table), "y", *data.table.Find("y")), "y"));
  const auto whole = Fit({"pipeline", {}, {pca, {"logistic"}}}, data);
  const Table rows = ExampleRows(20, 2);
  const Table expected = Predict(*second, Predict(*first, rows));
  for (size_t row = 0; row < rows.rows(); ++row) {
    EXPECT_EQ(Predict(*whole, rows).column(1).number(row), expected.column(1).number(row));
  }
  EXPECT_EQ(whole->signature().inputs, first->signature().inputs);
}

TEST(KMeans, AStreamAddsCentresUpToKAndEndsAtTheMeans) {
  const Table rows({{"x", NumberColumn({0, 0, 100, 2, 104, 4, 102})}});
  const auto learner = Must(StandardCatalog().Create({"kmeans", {{"k", "2"}}}));
  const auto model = Must(learner->Start({rows.Slice(0, 2)})).model;
  Must(model->online()->Update(Must(model->online()->Extract(rows))));
  const Json description = model->Describe();
  EXPECT_EQ(description["sizes"], Json({5, 3}));
  EXPECT_NEAR(description["centres"]["0"]["x"], 1.2, 1e-6);
  EXPECT_NEAR(description["centres"]["1"]["x"], 102, 1e-6);
}

TEST(Itemsets, AreThoseThatCountingEverySubsetFinds) {
  constexpr uint32_t kItems = 9;
  Random random(1);
  std::vector<uint32_t> baskets;
  std::map<uint32_t, uint32_t> expected;  // By the bits of the set.
  for (int basket = 0; basket < 200; ++basket) {
    const auto bits = static_cast<uint32_t>(random.Below(1 << kItems));
    baskets.push_back(kBasketStart);
    for (uint32_t item = 0; item < kItems; ++item) {
      if ((bits >> item & 1) != 0) baskets.push_back(item);
    }
    for (uint32_t set = bits; set != 0; set = (set - 1) & bits) ++expected[set];
  }
  std::erase_if(expected,
                [](const auto& set) { return set.second < 6 || std::popcount(set.first) > 5; });
  FitContext context;
  const Itemsets sets = Must(MineItemsets(baskets, kItems, {6, 5, 1000}, context));
  std::vector<uint32_t> bits = {0};
  std::map<uint32_t, uint32_t> found;
  for (size_t i = 1; i < sets.size(); ++i)
    found[bits.emplace_back(bits[sets.parents[i]] | 1 << sets.items[i])] = sets.counts[i];
  EXPECT_EQ(found, expected);
  EXPECT_EQ(sets.size(), expected.size() + 1);
}

TEST(Trellis, AgreesWithEnumeratingEveryPath) {
  constexpr size_t kStates = 3;
  constexpr size_t kSteps = 6;
  for (uint64_t seed = 0; seed < 20; ++seed) {
    Random random(seed);
    MarkovChain chain{std::vector<double>(kStates), std::vector<double>(kStates * kStates)};
    std::vector<double> table(kSteps * kStates);
    for (double& share : chain.start) share = random.Uniform();
    for (double& share : chain.transitions) share = random.Uniform();
    for (double& log : table) log = random.Normal();

    double total = 0;
    double best = 0;
    std::vector<int32_t> likeliest;
    std::vector<double> visits(table.size());
    std::vector<double> moves(kStates * kStates);
    for (size_t code = 0; code < std::pow(kStates, kSteps); ++code) {
      std::vector<int32_t> path;
      for (size_t rest = code; path.size() < kSteps; rest /= kStates)
        path.push_back(rest % kStates);
      double weight = chain.start[path[0]];
      for (size_t t = 0; t < kSteps; ++t) {
        weight *= std::exp(table[t * kStates + path[t]]) *
                  (t == 0 ? 1 : chain.transitions[path[t - 1] * kStates + path[t]]);
      }
      for (size_t t = 0; t < kSteps; ++t) visits[t * kStates + path[t]] += weight;
      for (size_t t = 1; t < kSteps; ++t) moves[path[t - 1] * kStates + path[t]] += weight;
      total += weight;
      if (weight > best) likeliest = path;
      best = std::max(best, weight);
    }

    const FitContext context;
    Trellis trellis(chain, context);
    std::vector<int32_t> path(kSteps);
    trellis.Viterbi(table, path.data());
    EXPECT_EQ(path, likeliest);
    std::vector<double> logs(kSteps);
    Must(trellis.Forward(table, logs.data()));
    EXPECT_NEAR(std::reduce(logs.begin(), logs.end()), std::log(total), 1e-12);
    std::vector<double> transitions(moves.size());
    Must(trellis.Backward(table, transitions.data()));
    for (size_t i = 0; i < table.size(); ++i) EXPECT_NEAR(table[i], visits[i] / total, 1e-12);
    for (size_t i = 0; i < moves.size(); ++i) EXPECT_NEAR(transitions[i], moves[i] / total, 1e-12);
  }
}

TEST(BaumWelch, NeverLowersTheLikelihoodAndRecoversTheChain) {
  Random random(1);
  std::vector<double> numbers;
  CategoryBuilder symbols;
  for (bool high = false; numbers.size() < 8000; high ^= random.Uniform() < 0.05) {
    numbers.push_back((high ? 2 : 0) + random.Normal());
    symbols.Add((random.Uniform() < 0.85) == high ? "up" : "down");
  }
  for (const Column& column : {NumberColumn(numbers), std::move(symbols).Finish()}) {
    const Json model = Fit({"hmm"}, {Table({{"x", column}})})->Describe();
    const std::vector<double> curve = model["log_likelihood_curve"];
    EXPECT_GT(curve.size(), 4);
    EXPECT_TRUE(std::ranges::is_sorted(curve));
    for (const char* state : {"0", "1"}) {
      EXPECT_NEAR(model["transitions"][state][state], 0.95, 0.02);
      const Json& emission = model["emissions"]["x"][state];
      const bool gaussian = column.type() == ColumnType::kNumber;
      EXPECT_NEAR(gaussian ? emission["standard_deviation"] : emission.front(), gaussian ? 1 : 0.85,
                  0.04);
    }
  }
}

// In the chain a -> b -> c, only c and a together tell the class once b is missing.
TEST(BayesNet, FindsTheTreeAndSumsOverAMissingColumn) {
  Random random(1);
  std::vector<double> columns[4];
  for (int row = 0; row < 20'000; ++row) {
    const bool y = random.Below(2) == 0;
    const bool a = random.Below(2) == 0;
    const bool b = a != (random.Uniform() < 0.1);
    const bool c = (b != y) != (random.Uniform() < 0.2);
    for (size_t i = 0; const bool value : {a, b, c, y}) columns[i++].push_back(value ? 1 : 0);
  }
  const auto table = [](const std::vector<double>* values) {
    return Table({{"a", NumberColumn(values[0])},
                  {"b", NumberColumn(values[1])},
                  {"c", NumberColumn(values[2])}});
  };
  const auto model = Fit(
      {"bayes_net"}, WithTarget(WithColumn(table(columns), "y", NumberColumn(columns[3])), "y"));
  const Json variables = model->Describe()["variables"];
  EXPECT_EQ(variables[1]["parent"], "a");
  EXPECT_EQ(variables[2]["parent"], "b");
  const std::vector<double> asked[] = {{0, 0, NAN, NAN}, {0, NAN, 0, NAN}, {1, 1, 1, 1}};
  const Table outputs = Predict(*model, table(asked));
  for (size_t row = 0; const double expected : {0.8, 0.9 * 0.8 + 0.1 * 0.2, 0.8, 0.5}) {
    EXPECT_NEAR(outputs.column(1).number(row++, 1), expected, 0.015);
  }
}

// Walks on a ring of ten places, at a cost of 1 a step, until place 0.
TEST(QLearning, ValuesAreThoseOfTheShortestWayFromALogAndFromAStream) {
  Random random(1);
  std::vector<double> columns[4];
  for (int row = 0; row < 3000; ++row) {
    const auto state = static_cast<int>(1 + random.Below(9));
    const int move = random.Below(2) == 0 ? -1 : 1;
    for (size_t i = 0;
         const int value : {state, move, (state + move) % 10, (state + move) % 10 == 0 ? 1 : 0})
      columns[i++].push_back(value);
  }
  const Dataset data = {Table({{"state", NumberColumn(columns[0])},
                               {"action", NumberColumn(columns[1])},
                               {"next_state", NumberColumn(columns[2])},
                               {"done", NumberColumn(columns[3])},
                               {"reward", NumberColumn(std::vector<double>(3000, -1))}})};
  const Recipe recipe = {"q_learning", {{"discount", "1"}}};
  const auto fitted = Fit(recipe, data);
  const auto streamed = Must(Must(StandardCatalog().Create(recipe))->Start(data)).model;
  Must(streamed->online()->Update(Must(streamed->online()->Extract(data.table))));
  for (const Model* model : {fitted.get(), streamed.get()}) {
    const Table outputs = Predict(*model, Table({{"state", NumberColumn({3, 6})}}));
    EXPECT_EQ(outputs.Find("best_action")->text(0), "-1");
    EXPECT_EQ(outputs.Find("best_action")->text(1), "1");
    EXPECT_NEAR(outputs.Find("values")->number(0, 0), -3, 1e-6);
    EXPECT_NEAR(outputs.Find("values")->number(1, 1), -4, 1e-6);
  }
}

TEST(Bandit, WithNoContextSettlesOnTheBestActionAndTakesNewOnes) {
  const auto row = [](absl::string_view action, double reward) {
    return Table({{"action", Labels({std::string(action)})}, {"reward", NumberColumn({reward})}});
  };
  const auto model =
      Must(Must(StandardCatalog().Create({"bandit"}))->Start({row("poor", 0)})).model;
  const auto learn = [&](const Table& rows) {
    Must(model->online()->Update(Must(model->online()->Extract(rows))));
  };
  learn(row("good", 0));
  Random random(1);
  int good = 0;
  for (int round = 0; round < 1000; ++round) {
    const Table choice = Predict(*model, Table({{"seed", NumberColumn({1.0 * round})}}));
    const bool is_good = choice.column(0).text(0) == "good";
    good += is_good ? 1 : 0;
    learn(row(choice.column(0).text(0), random.Uniform() < (is_good ? 0.6 : 0.3) ? 1 : 0));
  }
  EXPECT_GT(good, 850);
}

}  // namespace
}  // namespace learnd
