#include <cmath>
#include <map>

#include "core/evaluate/tasks.h"
#include "core/math/parallel.h"
#include "tests/core/learners/trees/fixtures.h"

namespace learnd {
namespace {

using testing::HasSubstr;

constexpr double kNan = std::numeric_limits<double>::quiet_NaN();

Dataset Pairs(const Column& x, const Column& y) {
  return WithTarget(Table({{"x", x}, {"y", y}}), "y");
}

double PredictionAt(const Model& model, const Column& x) {
  return Predicted(model, Table({{"x", x}})).column(0).number(0);
}
double PredictionAt(const Model& model, double x) { return PredictionAt(model, NumberColumn({x})); }

Dataset Weighted(Dataset data, const Column& weights) {
  data.table = WithColumn(data.table, "w", weights);
  data.use.roles[kWeightRole] = "w";
  return data;
}

// One unpenalised tree of each kind that fits means.
std::vector<Recipe> ExactTrees(const std::string& max_depth) {
  return {{"tree", {{"task", "regression"}, {"pruning", "0"}, {"max_depth", max_depth}}},
          {"boosted_trees",
           {{"task", "regression"},
            {"trees", "1"},
            {"learning_rate", "1"},
            {"l2", "0"},
            {"min_leaf_rows", "1"},
            {"max_depth", max_depth},
            {"row_fraction", "1"},
            {"column_fraction", "1"},
            {"split_noise", "0"}}}};
}

// Columns a to d are noise, and y depends on a and b.
Dataset Noisy(size_t rows, size_t labels, uint64_t seed) {
  Random random(seed);
  std::vector<NamedColumn> columns;
  for (const char* name : {"a", "b", "c", "d"}) {
    columns.push_back({name, Drawn(rows, [&](size_t) { return random.Normal(); })});
  }
  const Column y = Drawn(rows, [&](size_t r) {
    const double amount =
        2 * columns[0].column.number(r) + std::abs(columns[1].column.number(r)) + random.Normal();
    return labels == 0 ? amount : std::floor(labels / (1 + std::exp(-amount)));
  });
  Dataset data = WithTarget(WithColumn(Table(columns), "y", y), "y");
  if (labels > 0) data.use.types["y"] = ColumnType::kCategory;
  return data;
}

double Score(const Model& model, const Dataset& data, const std::string& metric) {
  const auto scorer = model.signature().task->make_scorer({});
  Must(scorer->Add(Predicted(model, data.table), data));
  const Metrics metrics = Must(scorer->Result());
  return std::ranges::find(metrics.values, metric, &Metric::name)->value;
}

// The impurity of the rows on each side, by their side, times their weight.
double Impurity(const std::string& criterion, const Dataset& data, const std::vector<int>& sides) {
  std::map<int, std::map<double, double>> weights;
  for (size_t r = 0; r < sides.size(); ++r) {
    weights[sides[r]][data.role(kTargetRole)->number(r)] += data.role(kWeightRole)->number(r);
  }
  double impurity = 0;
  for (const auto& [side, by_target] : weights) {
    double total = 0;
    double sum = 0;
    for (const auto& [y, weight] : by_target) total += weight, sum += weight * y;
    for (const auto& [y, weight] : by_target) {
      impurity += weight * (criterion == "gini"      ? 1 - weight / total
                            : criterion == "entropy" ? -std::log2(weight / total)
                                                     : std::pow(y - sum / total, 2));
    }
  }
  return impurity;
}

// The least impurity that one split of the vector x leaves, with `least_rows` on each side.
double LeastImpurity(const std::string& criterion, const Dataset& data, int64_t least_rows) {
  const Column& x = *data.table.Find("x");
  std::vector<int> sides(x.rows());
  double best = Impurity(criterion, data, sides);
  for (size_t element = 0; element < x.width(); ++element) {
    for (int cut = 0; cut < 100; ++cut) {
      for (size_t r = 0; r < x.rows(); ++r) {
        const double value = x.number(r, element);
        sides[r] = std::isnan(value) ? cut % 2 : 2 * value > cut ? 1 : 0;
      }
      if (std::min(std::ranges::count(sides, 0), std::ranges::count(sides, 1)) < least_rows)
        continue;
      best = std::min(best, Impurity(criterion, data, sides));
    }
  }
  return best;
}

// Nodes of up to 4, 8 and 16 rows, and larger ones, are each searched in their own way.
TEST(TreeSplits, AreAsGoodAsAnExhaustiveSearchFinds) {
  for (const auto& [rows, width, least_rows] :
       {std::array{4, 2, 1}, {7, 5, 1}, {16, 19, 1}, {13, 3, 5}, {150, 1, 1}, {150, 1, 60}}) {
    for (const size_t labels : {0, 2, 20, 40}) {
      Random random(labels);
      std::vector<double> cells(static_cast<size_t>(rows) * width);
      for (double& cell : cells)
        cell = random.Below(20) == 0 ? kNan : static_cast<double>(random.Below(50));
      const Column y = Drawn(rows, [&](size_t r) {
        return labels == 0 ? random.Normal()
                           : static_cast<double>(r < 2 ? r : random.Below(labels));
      });
      const Dataset data = Weighted(Pairs(Column::Vectors(Buffer<double>(cells), width), y),
                                    Drawn(rows, [&](size_t) { return 0.5 + random.Uniform(); }));
      std::vector<Recipe> recipes = ExactTrees("1");
      recipes[0].parameters["min_leaf_rows"] = absl::StrCat(least_rows);
      if (least_rows > 1) recipes.pop_back();  // Boosting only estimates a leaf's rows.
      if (labels > 0) {
        recipes = {recipes[0], recipes[0]};
        for (Recipe& recipe : recipes) recipe.parameters["task"] = "classification";
        recipes[0].parameters["criterion"] = "gini";
        recipes[1].parameters["criterion"] = "entropy";
      }
      for (Recipe& recipe : recipes) {
        const std::string criterion = labels > 0 ? recipe.parameters["criterion"] : "";
        const Column outputs = Predicted(*Fitted(recipe, data), data.table).columns().back().column;
        std::vector<int> sides(rows);
        for (int r = 0; r < rows; ++r) sides[r] = outputs.number(r) == outputs.number(0) ? 0 : 1;
        const double best = LeastImpurity(criterion, data, least_rows);
        EXPECT_NEAR(Impurity(criterion, data, sides), best, 1e-5 * best + 1e-9)
            << recipe.learner << " " << criterion << " " << labels << " " << rows;
      }
    }
  }
}

TEST(TreeSplits, SetMissingValuesApartOrElseSendThemWithTheMajority) {
  for (const Recipe& recipe : ExactTrees("1")) {
    for (const double other : {1.0, 2.0}) {
      const auto apart = Fitted(
          recipe, Pairs(NumberColumn({1, other, kNan, kNan, 1}), NumberColumn({0, 0, 5, 5, 0})));
      EXPECT_NEAR(PredictionAt(*apart, kNan), 5, 1e-5) << recipe.learner;
      for (const double x : {-HUGE_VAL, 1.0, 9.0, HUGE_VAL})
        EXPECT_NEAR(PredictionAt(*apart, x), 0, 1e-5);
    }
    for (const double middle : {0.0, 5.0}) {
      const auto whole =
          Fitted(recipe, Pairs(NumberColumn({1, 2, 3}), NumberColumn({0, middle, 5})));
      EXPECT_NEAR(PredictionAt(*whole, kNan), middle, 1e-5) << recipe.learner;
    }
  }
}

TEST(TreeSplits, GroupCategoriesInAnyOrderHoweverManyThereAre) {
  for (const size_t levels : {7, 700}) {
    const auto level = [&](size_t r) { return r % levels; };
    const Column x = Drawn(
        20 * levels, [&](size_t r) { return level(r) == 0 ? "" : absl::StrCat("c", level(r)); });
    const Dataset data =
        Pairs(x, Drawn(x.rows(), [&](size_t r) { return level(r) % 3 == 0 ? 10.0 : 0.0; }));
    for (const Recipe& recipe : ExactTrees(levels < 255 ? "1" : "4")) {
      const auto model = Fitted(recipe, data);
      EXPECT_LT(Score(*model, data, "rmse"), 1e-4) << recipe.learner << " " << levels;
      EXPECT_NEAR(PredictionAt(*model, Labels({"new"})), 0, 1e-4);
    }
  }
}

TEST(TreeSplits, TellApartNumbersThatAFloatCannotAndFindARareFlag) {
  for (const Recipe& recipe : ExactTrees("1")) {
    const Dataset times = Pairs(Drawn(250, [](size_t r) { return 1.7e12 + r; }),
                                Drawn(250, [](size_t r) { return r < 77 ? 1e9 : 1e9 + 1; }));
    EXPECT_LT(Score(*Fitted(recipe, times), times, "rmse"), 1e-4) << recipe.learner;
    const Column flag = Drawn(400'000, [](size_t r) { return r == 1234 ? 1.0 : 0.0; });
    EXPECT_NEAR(PredictionAt(*Fitted(recipe, Pairs(flag, flag)), 1), 1, 1e-3) << recipe.learner;
  }
}

TEST(TreeSplits, UseProductsWithADegree) {
  const Dataset plain = Noisy(500, 0, 1);
  const Column y = Drawn(500, [&](size_t r) {
    return plain.table.column(0).number(r) * plain.table.column(1).number(r) > 0 ? "same" : "other";
  });
  const auto model = Fitted({"tree", {{"degree", "2"}, {"max_depth", "1"}}},
                            WithTarget(WithColumn(plain.table, "y", y), "y"));
  EXPECT_THAT(model->Describe()["nodes"][1]["condition"].get<std::string>(),
              testing::StartsWith("\"a*b\" <="));
}

TEST(Tree, PrunesNoiseAndKeepsToItsLimits) {
  const Dataset data = Noisy(2000, 0, 1);
  const Dataset fresh = Noisy(2000, 0, 2);
  const auto whole = Fitted({"tree", {{"pruning", "0"}}}, data);
  const auto pruned = Fitted({"tree"}, data);
  EXPECT_GT(whole->Describe()["leaves"], 1900);
  EXPECT_LT(pruned->Describe()["leaves"], 100);
  EXPECT_LT(Score(*pruned, fresh, "rmse"), 0.85 * Score(*whole, fresh, "rmse"));
  EXPECT_EQ(Fitted({"tree", {{"pruning", "0"}, {"max_leaves", "9"}}}, data)->Describe()["leaves"],
            9);
  EXPECT_EQ(Fitted({"tree", {{"pruning", "0"}, {"max_depth", "3"}}}, data)->Describe()["depth"], 3);
  const Json wide =
      Fitted({"tree", {{"pruning", "0"}, {"min_leaf_rows", "100"}}}, data)->Describe();
  for (const Json& node : wide["nodes"]) EXPECT_GT(node["share_of_rows"], 0.0499);
}

TEST(Tree, GivesRulesWithoutRepeatedBoundsAndEachRowsPath) {
  const auto model = Fitted(
      ExactTrees("0")[0], Pairs(NumberColumn({0.1, 0.2, 0.4, kNan}), NumberColumn({1, 2, 30, 30})));
  const Json description = model->Describe();
  std::vector<Json> rules;
  for (const Json& rule : description["rules"]) rules.push_back(rule["conditions"]);
  EXPECT_THAT(rules, testing::ElementsAre(Json::array({"\"x\" <= 0.15"}),
                                          Json::array({"\"x\" <= 0.3", "\"x\" > 0.15"}),
                                          Json::array({"(\"x\" > 0.3 or missing)"})));
  const Column paths =
      *Predicted(*model, Table({{"x", NumberColumn({0, kNan})}}), true).Find("path");
  EXPECT_EQ(paths.text(0), "\"x\" <= 0.3 and \"x\" <= 0.15");
  EXPECT_EQ(paths.text(1), "(\"x\" > 0.3 or missing)");
}

TEST(Tree, CutsALongDescriptionShortAndSaysSo) {
  const Json description = Fitted({"tree", {{"pruning", "0"}}}, Noisy(20'000, 0, 1))->Describe();
  EXPECT_LT(description.dump().size(), 2'000'000);
  EXPECT_EQ(description["nodes"].size() + description["omitted_nodes"].get<size_t>(),
            2 * description["leaves"].get<size_t>() - 1);
}

TEST(Forest, EstimatesItsErrorOutOfBagAndRanksFeatures) {
  for (const size_t labels : {0, 3}) {
    const auto model = Fitted({"forest"}, Noisy(3000, labels, 1));
    const Json description = model->Describe();
    const Dataset fresh = Noisy(6000, labels, 2);
    if (labels == 0) {
      EXPECT_NEAR(description["out_of_bag_rmse"], Score(*model, fresh, "rmse"), 0.05);
    } else {
      EXPECT_NEAR(description["out_of_bag_error"], 1 - Score(*model, fresh, "accuracy"), 0.025);
    }
    const Json& importance = description["importance"];
    EXPECT_GT(importance["a"], importance["b"]);
    EXPECT_GT(importance["b"], std::max(importance["c"], importance["d"]));
  }
}

TEST(BoostedTrees, TakesThePenalisedNewtonStep) {
  const Column x = NumberColumn({0, 0, 1, 1});
  Recipe recipe = ExactTrees("1")[1];
  recipe.parameters.merge(Settings{{"l1", "300"}});
  recipe.parameters["l2"] = "3";
  recipe.parameters["learning_rate"] = "0.5";
  const Dataset amounts = Pairs(x, NumberColumn({0, 0, 1000, 1000}));
  EXPECT_NEAR(PredictionAt(*Fitted(recipe, amounts), 1), 500 + 0.5 * (1000 - 300) / (2 + 3), 1e-3);
  // The split reduces the loss by 700^2 / 5.
  recipe.parameters["min_gain"] = "97000";
  EXPECT_GT(PredictionAt(*Fitted(recipe, amounts), 1), 500);
  recipe.parameters["min_gain"] = "99000";
  EXPECT_EQ(PredictionAt(*Fitted(recipe, amounts), 1), 500);

  recipe.parameters["l1"] = recipe.parameters["min_gain"] = "0";
  recipe.parameters["task"] = "classification";
  const Table outputs = Predicted(*Fitted(recipe, Pairs(x, x)), Table({{"x", x}}));
  EXPECT_NEAR(outputs.column(1).number(3, 1), 1 / (1 + std::exp(-0.5 * 1 / (0.5 + 3))), 1e-6);
}

TEST(BoostedTrees, PredictsTheQuantileAskedFor) {
  const Dataset fresh = Noisy(4000, 0, 2);
  for (const auto& [loss, quantile] : {std::pair{"quantile", 0.9}, {"absolute", 0.5}}) {
    const auto model =
        Fitted({"boosted_trees", {{"loss", loss}, {"quantile", "0.9"}}}, Noisy(5000, 0, 1));
    const Column predictions = Predicted(*model, fresh.table).column(0);
    double below = 0;
    for (size_t r = 0; r < 4000; ++r)
      below += fresh.role(kTargetRole)->number(r) <= predictions.number(r) ? 1 : 0;
    EXPECT_NEAR(below / 4000, quantile, 0.04);
    EXPECT_GT(Score(*model, fresh, "r2"), 0.4);
  }
  FitContext context;
  const auto learner = Must(StandardCatalog().Create({"boosted_trees", {{"loss", "absolute"}}}));
  EXPECT_TRUE(IsInvalid(learner->Fit(Noisy(50, 2, 1), context), "task=regression"));
}

TEST(BoostedTrees, StopsEarlyUnlessTheNumberOfTreesIsGiven) {
  const Dataset data = Noisy(600, 2, 1);
  const Dataset fresh = Noisy(3000, 2, 2);
  const auto stopped =
      Fitted({"boosted_trees", {{"trees", "1500"}, {"early_stopping", "true"}}}, data);
  const auto whole = Fitted({"boosted_trees", {{"trees", "1500"}}}, data);
  EXPECT_LT(stopped->Describe()["trees"], 400);
  EXPECT_EQ(whole->Describe()["trees"], 1500);
  EXPECT_LT(Score(*stopped, fresh, "log_loss"), 0.85 * Score(*whole, fresh, "log_loss"));
}

TEST(BoostedTrees, StopsCreepingOnSeparableLabelsButNotAfterOneHugeEffect) {
  const Column x = Drawn(600, [](size_t r) { return static_cast<double>(r % 60); });
  const Column labels = Drawn(600, [](size_t r) { return r % 60 < 30 ? "low" : "high"; });
  EXPECT_LT(Fitted({"boosted_trees"}, Pairs(x, labels))->Describe()["rounds"], 600);
  const Dataset amounts =
      Pairs(x, Drawn(600, [](size_t r) { return (r % 60 < 30 ? 0 : 1e4) + r % 60 * 0.5; }));
  EXPECT_LT(Score(*Fitted({"boosted_trees"}, amounts), amounts, "rmse"), 0.5);
}

// Wide enough for threads to share panels, and for large trees to give up their histograms.
TEST(BoostedTrees, GrowsTheSameWideTreesAtAnyThreadCountAndFitsThemExactly) {
  constexpr size_t kRows = 400;
  constexpr size_t kWidth = 2500;
  Random random(1);
  std::vector<uint8_t> pixels(kRows * kWidth);
  for (uint8_t& pixel : pixels) pixel = random.Below(4);
  const Dataset data = Pairs(Column::Vectors(Buffer<uint8_t>(pixels), kWidth),
                             Drawn(kRows, [&](size_t) { return random.Normal(); }));
  Recipe recipe = ExactTrees("0")[1];
  recipe.parameters["max_leaves"] = "1000";
  std::array<TrainedModel, 2> models;
  WithThreadBudget(1, [&] { models[0].model = Fitted(recipe, data); });
  WithThreadBudget(2, [&] { models[1].model = Fitted(recipe, data); });
  EXPECT_TRUE(Encode(models[0]) == Encode(models[1]));
  EXPECT_LT(Score(*models[0].model, data, "rmse"), 1e-4);
}

TEST(TreeLearners, WeighRows) {
  const Dataset data =
      Weighted(Pairs(Drawn(2000, [](size_t r) { return r < 1000 ? 0.0 : 1.0; }),
                     Drawn(2000, [](size_t r) { return r % 2 * 10.0; })),
               Drawn(2000, [](size_t r) { return (r % 2 == 0) == (r < 1000) ? 0.9 : 0.1; }));
  for (const char* learner : {"tree", "forest", "boosted_trees"}) {
    const auto model = Fitted({learner, {{"task", "regression"}}}, data);
    EXPECT_NEAR(PredictionAt(*model, 0), 1, 0.2) << learner;
    EXPECT_NEAR(PredictionAt(*model, 1), 9, 0.2) << learner;
  }
}

TEST(IsolationForest, ScoresByDepthWithoutATarget) {
  // Two rows part at depth 1, which is also the mean depth.
  EXPECT_NEAR(
      PredictionAt(*Fitted({"isolation_forest"}, {Table({{"x", NumberColumn({1, 2})}})}), 1), 0.5,
      1e-6);
  Random random(1);
  const Dataset numbers = {
      Table({{"x", Drawn(1000, [&](size_t r) { return random.Normal() + (r < 500 ? 0 : 50); })}})};
  const auto both = Fitted({"isolation_forest"}, numbers);
  EXPECT_LT(PredictionAt(*both, 50), 0.5);
  EXPECT_GT(PredictionAt(*both, 25), 0.65);
  const auto one =
      Fitted({"isolation_forest"},
             Weighted(numbers, Drawn(1000, [](size_t r) { return r < 500 ? 1 : 0.005; })));
  EXPECT_GT(PredictionAt(*one, 50), 0.7);

  const auto colours = Fitted({"isolation_forest"},
                              {Table({{"x", Drawn(1000, [](size_t r) {
                                         return r % 50 == 0 ? "rare" : r % 2 == 0 ? "red" : "blue";
                                       })}})});
  for (const char* odd : {"rare", "unseen"}) {
    EXPECT_GT(PredictionAt(*colours, Labels({odd})), 0.1 + PredictionAt(*colours, Labels({"red"})));
  }
}

TEST(AnomalyScorer, TakesTheCommonestLabelAsNormalUnlessOneIsNamed) {
  const Table scores({{kScoreColumn, NumberColumn({1, 2, 4, 3, 5, 9})}});
  const Dataset truth =
      WithTarget(Table({{"y", Labels({"ok", "ok", "ok", "fault", "fraud", ""})}}), "y");
  const auto score = [&](const std::string& positive,
                         const Dataset& labels) -> absl::StatusOr<Metrics> {
    const auto scorer = AnomalyTask().make_scorer({.positive_label = positive});
    RETURN_IF_ERROR(scorer->Add(scores, labels));
    return scorer->Result();
  };
  EXPECT_DOUBLE_EQ(Must(score("", truth)).values.at(0).value, 5.0 / 6);
  EXPECT_DOUBLE_EQ(Must(score("fault", truth)).values.at(0).value, 0.5);
  EXPECT_TRUE(IsInvalid(score("Fraud", truth), "labelled \"Fraud\""));
  EXPECT_THAT(score("", {truth.table}).status().ToString(), HasSubstr("--target"));
}

}  // namespace
}  // namespace learnd
