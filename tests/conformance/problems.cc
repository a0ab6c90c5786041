#include "tests/conformance/problems.h"

#include <array>

#include "core/data/builders.h"
#include "core/evaluate/tasks.h"
#include "core/learners/association/association_rules.h"
#include "core/learners/cluster/learners.h"
#include "core/learners/projection/pca.h"
#include "core/learners/recommender/recommender.h"
#include "core/learners/reinforcement/learners.h"
#include "core/learners/sequence/hmm.h"
#include "core/learners/spam/task.h"
#include "core/math/random.h"
#include "tests/support/mail.h"
#include "tests/support/tables.h"

namespace learnd {
namespace {

// Features, and a signal of about unit size that they determine.
struct Draw {
  std::vector<NamedColumn> columns;
  std::vector<double> signal;
};

// A table as people have them: numbers at different scales, a flag, a category and prose.
Draw DrawTable(size_t rows, Random& random) {
  constexpr std::array kColours = {"red", "green", "blue"};
  constexpr std::array kRemarks = {"this was a poor buy", "the parcel came today",
                                   "what a fine purchase"};
  Draw draw;
  std::vector<double> size;
  std::vector<double> price;
  std::vector<double> flag;
  CategoryBuilder colours;
  std::vector<std::string> remarks;
  for (size_t row = 0; row < rows; ++row) {
    size.push_back(random.Normal());
    price.push_back(500 + 100 * random.Normal());
    flag.push_back(static_cast<double>(random.Below(2)));
    const size_t colour = random.Below(3);
    const size_t remark = random.Below(3);
    colours.Add(kColours[colour]);
    remarks.emplace_back(kRemarks[remark]);
    draw.signal.push_back(0.7 * size.back() - (price.back() - 500) / 200 + 0.4 * flag.back() - 1 +
                          0.4 * static_cast<double>(colour + remark));
  }
  draw.columns = {{"size", NumberColumn(size)},
                  {"colour", std::move(colours).Finish()},
                  {"price", NumberColumn(price)},
                  {"flag", NumberColumn(flag)},
                  {"remark", Column::Text(remarks)}};
  return draw;
}

// A vector of floats and a sparse column of counts.
Draw DrawVectors(size_t rows, Random& random) {
  constexpr size_t kWidth = 19;
  Draw draw;
  std::vector<float> dense;
  SparseBuilder counts;
  for (size_t row = 0; row < rows; ++row) {
    for (size_t i = 0; i < kWidth; ++i) dense.push_back(static_cast<float>(random.Normal()));
    double signal = 0.6 * dense[row * kWidth] - 0.6 * dense.back();
    for (int entry = 0; entry < 3; ++entry) {
      const auto index = static_cast<uint32_t>(random.Below(12));
      counts.Add(7 * index, 1);
      signal += index % 2 == 0 ? 0.3 : -0.3;
    }
    counts.EndRow();
    draw.signal.push_back(signal);
  }
  draw.columns = {{"dense", Column::Vectors(Buffer<float>(dense), kWidth)},
                  {"counts", std::move(counts).Finish()}};
  return draw;
}

// `Classes` is 0 for regression.
template <Draw (*DrawFeatures)(size_t, Random&), int Classes>
Dataset Supervised(size_t rows, uint64_t seed) {
  Random random(seed);
  Draw draw = DrawFeatures(rows, random);
  std::vector<double> amounts;
  CategoryBuilder labels;
  for (const double signal : draw.signal) {
    const double noisy = signal + 0.3 * random.Normal();
    amounts.push_back(40 + 10 * noisy);
    if (Classes == 2) labels.Add(noisy > 0 ? "yes" : "no");
    if (Classes == 3) labels.Add(noisy > 0.5 ? "high" : noisy < -0.5 ? "low" : "middle");
  }
  draw.columns.push_back(
      {"outcome", Classes == 0 ? NumberColumn(amounts) : std::move(labels).Finish()});
  return WithTarget(Table(draw.columns), "outcome");
}

// One row in ten is labelled odd, and has its numbers spread three times as widely.
Dataset WithAnomalies(size_t rows, uint64_t seed) {
  Random random(seed);
  Draw draw = DrawTable(rows, random);
  std::vector<double> sizes;
  std::vector<double> prices;
  CategoryBuilder labels;
  for (size_t row = 0; row < rows; ++row) {
    const double spread = random.Below(10) == 0 ? 3 : 1;
    sizes.push_back(spread * random.Normal());
    prices.push_back(500 + 100 * spread * random.Normal());
    labels.Add(spread > 1 ? "odd" : "usual");
  }
  draw.columns.push_back({"outcome", std::move(labels).Finish()});
  const Table table = WithColumn(Table(draw.columns), "size", NumberColumn(sizes));
  return WithTarget(WithColumn(table, "price", NumberColumn(prices)), "outcome");
}

Dataset Mail(size_t rows, uint64_t seed) {
  Random random(seed);
  std::vector<std::string> messages;
  std::vector<SpamLabel> labels;
  for (size_t row = 0; row < rows; ++row) {
    labels.push_back(random.Below(3) == 0 ? SpamLabel::kSpam : SpamLabel::kHam);
    messages.push_back(Prose(static_cast<uint64_t>(labels.back()), 12, random));
  }
  const MailColumns columns;
  return {columns.Rows(std::move(messages), "", labels), columns.Use()};
}

// A data set in which each of `roles` is the name of its column.
Dataset WithRoles(std::vector<NamedColumn> columns, const std::vector<std::string>& roles) {
  Dataset data{Table(std::move(columns))};
  for (const std::string& role : roles) data.use.roles[role] = role;
  return data;
}

// Three round groups, in a number and a vector.
Dataset Groups(size_t rows, uint64_t seed) {
  Random random(seed);
  std::vector<double> sizes;
  std::vector<float> places;
  for (size_t row = 0; row < rows; ++row) {
    const size_t group = random.Below(3);
    sizes.push_back(500 + 100 * ((group == 0 ? 9 : 0) + random.Normal()));
    for (const size_t axis : {1, 2})
      places.push_back(static_cast<float>((group == axis ? 9 : 0) + random.Normal()));
  }
  return WithRoles(
      {{"size", NumberColumn(sizes)}, {"place", Column::Vectors(Buffer<float>(places), 2)}}, {});
}

// Most baskets hold both items of one of ten pairs, and one more item.
Dataset Baskets(size_t rows, uint64_t seed) {
  Random random(seed);
  std::vector<uint64_t> offsets = {0};
  CategoryBuilder items;
  for (size_t row = 0; row < rows; ++row) {
    const size_t pair = random.Below(10);
    const size_t count = random.Below(5) == 0 ? 2 : 3;
    const std::array chosen = {random.Below(20), 2 * pair, 2 * pair + 1};
    for (size_t i = 0; i < count; ++i) items.Add(absl::StrCat("item", chosen[i]));
    offsets.push_back(offsets.back() + count);
  }
  return WithRoles({{"items", Column::Lists(offsets, std::move(items).Finish())}}, {});
}

Dataset Ratings(size_t rows, uint64_t seed) {
  Random random(seed);
  CategoryBuilder users;
  CategoryBuilder items;
  std::vector<double> ratings;
  for (size_t row = 0; row < rows; ++row) {
    const size_t user = random.Below(12);
    const size_t item = random.Below(9);
    users.Add(absl::StrCat("user", user));
    items.Add(absl::StrCat("item", item));
    ratings.push_back(static_cast<double>(1 + item % 3 + (user + item) % 2) +
                      0.2 * random.Normal());
  }
  return WithRoles({{"user", std::move(users).Finish()},
                    {"item", std::move(items).Finish()},
                    {kTargetRole, NumberColumn(ratings)}},
                   {"user", "item", kTargetRole});
}

// Lists of four words or four numbers, from two states that tend to alternate.
template <bool Words>
Dataset Sequences(size_t rows, uint64_t seed) {
  constexpr std::array kEndings = {"ness", "ise"};
  Random random(seed);
  std::vector<uint64_t> offsets = {0};
  CategoryBuilder words;
  std::vector<double> numbers;
  CategoryBuilder labels;
  for (size_t row = 0; row < rows; ++row) {
    for (size_t step = 0, state = random.Below(2); step < 4; ++step) {
      words.Add(absl::StrCat("w", random.Below(random.Below(4) == 0 ? 2000 : 5), kEndings[state]));
      numbers.push_back(3 * static_cast<double>(state) + random.Normal());
      labels.Add(state == 0 ? "noun" : "verb");
      if (random.Below(5) != 0) state = 1 - state;
    }
    offsets.push_back(numbers.size());
  }
  return WithRoles({{"tokens", Column::Lists(offsets, Words ? std::move(words).Finish()
                                                            : NumberColumn(numbers))},
                    {kTargetRole, Column::Lists(offsets, std::move(labels).Finish())}},
                   {kTargetRole});
}

// Actions chosen evenly. Moving pays where the signal is high, and holding where it is low.
Dataset LoggedActions(size_t rows, uint64_t seed) {
  Random random(seed);
  Draw draw = DrawTable(rows, random);
  CategoryBuilder actions;
  std::vector<double> rewards;
  for (const double signal : draw.signal) {
    const bool moves = random.Below(2) == 0;
    actions.Add(moves ? "move" : "hold");
    rewards.push_back((signal > 0) == moves ? 1 : 0);
  }
  draw.columns.insert(draw.columns.end(), {{"action", std::move(actions).Finish()},
                                           {"reward", NumberColumn(rewards)},
                                           {"propensity", NumberColumn(std::vector(rows, 0.5))}});
  return WithRoles(draw.columns, {"action", "reward", "propensity"});
}

// Steps along a corridor of six places, to the right for 1 and to the left for -1.
Dataset Transitions(size_t rows, uint64_t seed) {
  Random random(seed);
  std::vector<double> states;
  std::vector<double> moves;
  std::vector<double> nexts;
  for (size_t row = 0; row < rows; ++row) {
    states.push_back(static_cast<double>(random.Below(6)));
    moves.push_back(random.Below(2) == 0 ? -1 : 1);
    nexts.push_back(states.back() + moves.back());
  }
  return WithRoles({{"state", NumberColumn(states)},
                    {"action", NumberColumn(moves)},
                    {"reward", NumberColumn(moves)},
                    {"next_state", NumberColumn(nexts)}},
                   {"state", "action", "reward", "next_state"});
}

}  // namespace

const std::vector<Problem>& StandardProblems() {
  static const std::vector<Problem> problems = {
      {"table_of_3_classes", &ClassificationTask(), Supervised<DrawTable, 3>, kTargetRole},
      {"vectors_of_2_classes", &ClassificationTask(), Supervised<DrawVectors, 2>, kTargetRole},
      {"three_groups", &ClusteringTask(), Groups, "", {{"max_k", "5"}}},
      {"table", &ProjectionTask(), Supervised<DrawTable, 3>},
      {"columns_to_choose_from",
       &TransformTask(),
       Supervised<DrawTable, 3>,
       kTargetRole,
       {{"k", "3"}}},
      {"baskets", &AssociationTask(), Baskets},
      {"ratings",
       &RecommendationTask(),
       Ratings,
       kTargetRole,
       {{"factors", "6"}, {"epochs", "10"}}},
      {"sentences", &SequenceTask(), Sequences<true>, kTargetRole},
      {"signals", &SequenceTask(), Sequences<false>, kTargetRole},
      {"logged_actions", &BanditTask(), LoggedActions, "reward"},
      {"transitions", &ControlTask(), Transitions, "reward", {{"discount", "0.5"}}},
      {"mail", &SpamTask(), Mail, kTargetRole, {{"bits", "16"}}},
      {"table_of_amounts", &RegressionTask(), Supervised<DrawTable, 0>, kTargetRole},
      {"table_with_anomalies", &AnomalyTask(), WithAnomalies, kTargetRole},
      {"vectors_of_amounts", &RegressionTask(), Supervised<DrawVectors, 0>, kTargetRole}};
  return problems;
}

}  // namespace learnd
