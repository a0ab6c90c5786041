#include "core/learners/search/shortlist.h"

#include "absl/strings/str_format.h"
#include "core/data/dates.h"

namespace learnd {
namespace {

std::string Short(double value) { return absl::StrFormat("%.2g", value); }

std::vector<Settings> Settled(const std::string& learner, const DataShape& shape) {
  const auto penalty = [&](double rows_worth) -> Settings {
    return {{"l2", Short(rows_worth / shape.rows)}};
  };
  if (learner == "linear") {
    if (shape.sparse || shape.rows < 2 * shape.width)
      return {penalty(0.3), penalty(5), penalty(100)};
    return {{}, penalty(1), penalty(10), penalty(100)};
  }
  if (learner == "logistic") {
    if (shape.rows * shape.width * shape.labels > 1e8) return {{}};
    return {{}, penalty(0.05), penalty(15)};
  }
  // Larger leaves are quicker, which matters only with many rows.
  if (learner == "forest" && shape.labels == 0 && shape.rows > 5000)
    return {{{"min_leaf_rows", "3"}}};
  if (learner == "svm" && !shape.sparse) {
    std::vector<Settings> settings = {{{"c", "3"}}};
    if (shape.rows <= 5000) settings.push_back({{"c", "10"}, {"gamma", Short(0.3 / shape.width)}});
    if (shape.width <= 100) settings.push_back({{"c", "10"}, {"gamma", Short(3 / shape.width)}});
    return settings;
  }
  // Choosing the rounds on several folds, with a tree for each label, would take most of the time.
  if (learner == "boosted_trees" && shape.labels > 4 && shape.rows <= 20'000) {
    return {{{"trees", "120"}, {"column_fraction", "0.3"}, {"min_leaf_rows", "10"}}};
  }
  return {{}};
}

}  // namespace

DataShape DataShape::Of(const Dataset& data, const Schema& inputs, size_t labels) {
  constexpr size_t kLevelsOfACategory = 5;
  constexpr size_t kFeaturesOfADate = 20;
  DataShape shape = {.rows = static_cast<double>(data.table.rows()),
                     .labels = static_cast<double>(labels)};
  for (const Field& input : inputs) {
    if (input.type == ColumnType::kText && HasDates(*data.table.Find(input.name))) {
      shape.width += kFeaturesOfADate;
      continue;
    }
    const bool sparse = input.type == ColumnType::kText || input.type == ColumnType::kSparse;
    shape.sparse |= sparse;
    if (!sparse)
      shape.width += input.type == ColumnType::kCategory ? kLevelsOfACategory : input.width;
  }
  shape.width = std::max(shape.width, 1.0);
  return shape;
}

std::vector<Recipe> UsualFamilies() {
  return {{"linear"}, {"logistic"}, {"naive_bayes"}, {"boosted_trees"},
          {"forest"}, {"svm"},      {"mlp"}};
}

bool Suits(const std::string& learner, const DataShape& shape) {
  constexpr double kWordsOfTrees = 300;  // A thousand, but mostly absent.
  const double cells = shape.rows * (shape.width + (shape.sparse ? kWordsOfTrees : 0));
  const double trees_a_round = shape.labels > 2 ? shape.labels : 1;
  if (learner == "naive_bayes") return shape.sparse;
  if (learner == "boosted_trees") return shape.rows >= 30 && cells * trees_a_round <= 3e8;
  if (learner == "forest") return shape.rows <= 50'000 && cells <= 2e7 && shape.labels <= 100;
  if (learner == "svm") {
    const double pairs = shape.rows * shape.rows / std::sqrt(trees_a_round);
    return shape.labels <= 50 &&
           (shape.sparse ? shape.rows <= 2e5 : pairs * (shape.width + 50) <= 1e10);
  }
  if (learner == "mlp")
    return shape.rows >= 2000 && !shape.sparse && shape.width >= 100 && cells <= 1e8;
  return true;
}

std::vector<Recipe> Variants(const Recipe& recipe, const DataShape& shape, const Catalog& catalog) {
  const Settings defaults =
      recipe.children.empty() ? catalog.Resolve({recipe.learner})->parameters : Settings();
  std::vector<Recipe> variants;
  for (const Settings& settings : Settled(recipe.learner, shape)) {
    Recipe variant = recipe;
    for (const auto& [name, value] : settings) {
      if (variant.parameters[name] == defaults.at(name)) variant.parameters[name] = value;
    }
    if (!std::ranges::contains(variants, variant)) variants.push_back(std::move(variant));
  }
  return variants;
}

double CostExponent(const Recipe& recipe) { return recipe.learner == "svm" ? 1.8 : 1.1; }

}  // namespace learnd
