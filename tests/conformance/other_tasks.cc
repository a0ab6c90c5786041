#include "tests/conformance/other_tasks.h"

#include <array>
#include <cmath>

#include "core/data/builders.h"
#include "core/data/convert.h"
#include "core/features/text.h"
#include "core/math/random.h"
#include "tests/conformance/toy_model.h"
#include "tests/support/tables.h"

namespace learnd {
namespace {

using enum ColumnType;

// A data set in which each of `roles` is the name of its column.
Dataset WithRoles(std::vector<NamedColumn> columns, const std::vector<std::string>& roles) {
  Dataset data{Table(std::move(columns))};
  for (const std::string& role : roles) data.use.roles[role] = role;
  return data;
}

// Two means on a line, starting at -1 and 1.
namespace clustering {

Dataset Make(size_t rows, uint64_t seed) {
  Random random(seed);
  std::vector<double> x(rows);
  for (double& value : x) value = random.Normal() + (random.Below(2) == 0 ? -5 : 9);
  return WithRoles({{"x", NumberColumn(x)}}, {});
}

std::pair<const char*, double> Nearest(double x, const Means& means) {
  const double left = std::abs(x - means.Get("left", -1));
  const double right = std::abs(x - means.Get("right", 1));
  return left < right ? std::pair("left", left) : std::pair("right", right);
}

bool Learn(const Table& rows, size_t row, Means& means) {
  const double x = rows.column(0).number(row);
  if (!(std::abs(x) < 1e100)) return false;
  means.Add(Nearest(x, means).first, x);
  return true;
}

Table Predict(const Table& rows, const Means& means) {
  CategoryBuilder clusters;
  std::vector<double> distances;
  for (size_t row = 0; row < rows.rows(); ++row) {
    const auto [cluster, distance] = Nearest(rows.column(0).number(row), means);
    clusters.Add(cluster);
    distances.push_back(std::isfinite(distance) ? distance : 0);
  }
  return Table({{"cluster", std::move(clusters).Finish()}, {"distance", NumberColumn(distances)}});
}

double Score(const Table& predictions, const Dataset& /*truth*/, size_t row) {
  return std::pow(predictions.Find("distance")->number(row), 2);
}

}  // namespace clustering

// Each user's mean rating of each item. The user and the item have roles and are inputs too.
namespace recommendation {

constexpr std::array kItems = {"book", "film", "song"};

Dataset Make(size_t rows, uint64_t seed) {
  Random random(seed);
  CategoryBuilder users;
  CategoryBuilder items;
  std::vector<double> ratings;
  for (size_t row = 0; row < rows; ++row) {
    const size_t user = random.Below(4);
    const size_t item = random.Below(3);
    users.Add(absl::StrCat("user", user));
    items.Add(kItems[item]);
    ratings.push_back(2 + static_cast<double>((user + item) % 3) + 0.2 * random.Normal());
  }
  return WithRoles({{"user", std::move(users).Finish()},
                    {"item", std::move(items).Finish()},
                    {"rating", NumberColumn(ratings)}},
                   {"user", "item", "rating"});
}

bool Learn(const Table& rows, size_t row, Means& means) {
  if (rows.column(2).missing(row)) return false;
  means.Add(absl::StrCat(rows.column(0).text(row), "/", rows.column(1).text(row)),
            rows.column(2).number(row));
  return true;
}

Table Predict(const Table& rows, const Means& means) {
  std::vector<double> ratings;
  std::vector<uint64_t> offsets = {0};
  CategoryBuilder items;
  std::vector<double> scores;
  for (size_t row = 0; row < rows.rows(); ++row) {
    const auto rating = [&](absl::string_view item) {
      return means.Get(absl::StrCat(rows.column(0).text(row), "/", item), 3);
    };
    ratings.push_back(rating(rows.column(1).text(row)));
    for (const char* item : kItems) {
      if (rating(item) < 2.5) continue;
      items.Add(item);
      scores.push_back(rating(item));
    }
    offsets.push_back(scores.size());
  }
  return Table({{"prediction", NumberColumn(ratings)},
                {"items", Column::Lists(offsets, std::move(items).Finish())},
                {"scores", Column::Lists(offsets, NumberColumn(scores))}});
}

double Score(const Table& predictions, const Dataset& truth, size_t row) {
  return std::abs(predictions.Find("prediction")->number(row) - truth.role("rating")->number(row));
}

}  // namespace recommendation

// Each token's commonest label.
namespace tagging {

Dataset Make(size_t rows, uint64_t seed) {
  constexpr std::array kTokens = {"dogs", "rain", "eat", "sleep"};
  Random random(seed);
  std::vector<uint64_t> offsets = {0};
  std::vector<std::string> tokens;
  CategoryBuilder labels;
  for (size_t row = 0; row < rows; ++row) {
    for (size_t left = 1 + random.Below(5); left > 0; --left) {
      const size_t token = random.Below(4);
      tokens.emplace_back(kTokens[token]);
      labels.Add(token < 2 ? "noun" : "verb");
    }
    offsets.push_back(tokens.size());
  }
  return WithRoles({{"tokens", Column::Lists(offsets, Column::Text(tokens))},
                    {kTargetRole, Column::Lists(offsets, std::move(labels).Finish())}},
                   {kTargetRole});
}

// A Field does not say what a list holds, so Bind cannot convert its items.
Column Words(const Column& lists, size_t row) {
  return Convert(lists.list(row), {"tokens", kText}).value_or(Column::Text({}));
}

bool Learn(const Table& rows, size_t row, Means& means) {
  const Column tokens = Words(rows.column(0), row);
  const Column labels = Words(rows.column(1), row);
  if (labels.rows() != tokens.rows()) return false;
  for (size_t i = 0; i < tokens.rows(); ++i) {
    means.Add(std::string(tokens.text(i)), labels.text(i) == "verb" ? 1 : 0);
  }
  return true;
}

Table Predict(const Table& rows, const Means& means) {
  std::vector<uint64_t> offsets = {0};
  CategoryBuilder labels;
  for (size_t row = 0; row < rows.rows(); ++row) {
    const Column tokens = Words(rows.column(0), row);
    for (size_t i = 0; i < tokens.rows(); ++i) {
      labels.Add(means.Get(std::string(tokens.text(i)), 0) > 0.5 ? "verb" : "noun");
    }
    offsets.push_back(offsets.back() + tokens.rows());
  }
  return Table({{"labels", Column::Lists(offsets, std::move(labels).Finish())}});
}

double Score(const Table& predictions, const Dataset& truth, size_t row) {
  return predictions.Find("labels")->list(row).text(0) ==
         truth.role(kTargetRole)->list(row).text(0);
}

}  // namespace tagging

// Epsilon-greedy over two actions. Each row brings its own seed, so that it gets the same action in
// any batch. The score is the inverse-propensity estimate of the reward.
namespace bandit {

constexpr std::array kActions = {"hold", "move"};

Dataset Make(size_t rows, uint64_t seed) {
  Random random(seed);
  std::vector<double> contexts;
  std::vector<double> seeds;
  CategoryBuilder actions;
  std::vector<double> rewards;
  for (size_t row = 0; row < rows; ++row) {
    const size_t action = random.Below(2);
    contexts.push_back(random.Normal());
    seeds.push_back(static_cast<double>(random.Below(1 << 30)));
    actions.Add(kActions[action]);
    rewards.push_back((contexts.back() > 0) == (action == 1) ? 1 : 0);
  }
  return WithRoles({{"context", NumberColumn(contexts)},
                    {"seed", NumberColumn(seeds)},
                    {"action", std::move(actions).Finish()},
                    {"reward", NumberColumn(rewards)},
                    {"propensity", NumberColumn(std::vector<double>(rows, 0.5))}},
                   {"seed", "action", "reward", "propensity"});
}

std::string Arm(const Table& rows, size_t row, absl::string_view action) {
  return absl::StrCat(rows.column(0).number(row) > 0 ? "+" : "-", action);
}

bool Learn(const Table& rows, size_t row, Means& means) {
  if (rows.column(3).missing(row)) return false;
  means.Add(Arm(rows, row, rows.column(2).text(row)), rows.column(3).number(row));
  return true;
}

Table Predict(const Table& rows, const Means& means) {
  CategoryBuilder actions;
  std::vector<double> propensities;
  for (size_t row = 0; row < rows.rows(); ++row) {
    const bool move = means.Get(Arm(rows, row, "move"), 0) > means.Get(Arm(rows, row, "hold"), 0);
    const bool explore = StableHash(absl::StrCat(rows.column(1).number(row))) % 10 == 0;
    actions.Add(kActions[move != explore ? 1 : 0]);
    propensities.push_back(explore ? 0.1 : 0.9);
  }
  return Table(
      {{"action", std::move(actions).Finish()}, {"propensity", NumberColumn(propensities)}});
}

double Score(const Table& predictions, const Dataset& truth, size_t row) {
  if (predictions.Find("action")->text(row) != truth.role("action")->text(row)) return 0;
  return truth.role("reward")->number(row) / truth.role("propensity")->number(row);
}

}  // namespace bandit

const Toy& ToyAt(size_t index);

// A Task and a CatalogEntry hold plain function pointers, so each toy needs its own functions.
template <size_t Index>
Task Scored(Task task) {
  task.make_scorer = [](const ScoringOptions&) { return MakeToyScorer(ToyAt(Index)); };
  task.baseline = [](const Dataset&, const Table& rows) { return ToyBaseline(ToyAt(Index), rows); };
  return task;
}

template <size_t Index>
CatalogEntry Entry() {
  return {.name = ToyAt(Index).task.name,
          .summary = "A toy.",
          .tasks = {&ToyAt(Index).task},
          .online = true,
          .create = [](const Parameters&, Learners) -> absl::StatusOr<std::unique_ptr<Learner>> {
            return MakeToyLearner(ToyAt(Index));
          },
          .load = [](const StateReader& state,
                     const Catalog&) { return LoadToyModel(ToyAt(Index), state); }};
}

const Toy& ToyAt(size_t index) {
  static const std::array<Toy, 4> toys = {
      Toy{Scored<0>(
              {.name = "clustering", .outputs = {"cluster", "distance"}, .main_metric = "inertia"}),
          {{"x"}},
          {},
          clustering::Make,
          clustering::Learn,
          clustering::Predict,
          clustering::Score},
      Toy{Scored<1>({.name = "recommendation",
                     .roles = {{"user", true}, {"item", true}, {"rating", true}},
                     .outputs = {"prediction", "items", "scores"},
                     .main_metric = "mae"}),
          {{"user", kCategory}, {"item", kCategory}},
          {{"rating"}},
          recommendation::Make,
          recommendation::Learn,
          recommendation::Predict,
          recommendation::Score},
      Toy{Scored<2>({.name = "sequence_labelling",
                     .roles = {{kTargetRole, true}},
                     .outputs = {"labels"},
                     .main_metric = "first_token_accuracy",
                     .higher_is_better = true}),
          {{"tokens", kList}},
          {{kTargetRole, kList}},
          tagging::Make,
          tagging::Learn,
          tagging::Predict,
          tagging::Score},
      Toy{Scored<3>(
              {.name = "bandit",
               .roles = {{"seed", true}, {"action", true}, {"reward", true}, {"propensity", true}},
               .outputs = {"action", "propensity"},
               .default_split = Task::Split::kTimeOrdered,
               .main_metric = "reward",
               .higher_is_better = true}),
          {{"context"}, {"seed"}},
          {{"action", kCategory}, {"reward"}, {"propensity"}},
          bandit::Make,
          bandit::Learn,
          bandit::Predict,
          bandit::Score}};
  return toys[index];
}

}  // namespace

const Catalog& OtherTasksCatalog() {
  static const Catalog catalog({Entry<0>(), Entry<1>(), Entry<2>(), Entry<3>()});
  return catalog;
}

const std::vector<Problem>& OtherTasksProblems() {
  static const std::vector<Problem> problems = {
      {"two_groups", &ToyAt(0).task, ToyAt(0).make, ""},
      {"ratings", &ToyAt(1).task, ToyAt(1).make, "rating"},
      {"sentences", &ToyAt(2).task, ToyAt(2).make, kTargetRole},
      {"logged_actions", &ToyAt(3).task, ToyAt(3).make, "reward"}};
  return problems;
}

}  // namespace learnd
