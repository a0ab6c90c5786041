#include "core/learners/association/association_rules.h"

#include <cmath>
#include <nlohmann/json.hpp>
#include <numeric>

#include "core/data/convert.h"
#include "core/features/column_choice.h"
#include "core/features/grouped_rows.h"
#include "core/features/levels.h"
#include "core/features/suggestions.h"
#include "core/learners/association/itemsets.h"
#include "core/model/basic_model.h"

// The rule A -> b has the support P(A and b), the confidence P(b | A) and the lift P(b | A) / P(b).

namespace learnd {
namespace {

constexpr size_t kLongestSet = 24;
// Keeps a share that is exactly at a threshold on the right side of it.
constexpr double kSlack = 1 - 1e-12;

class RulesModel final : public BasicModel<Model> {
 public:
  RulesModel(Signature signature, Levels items, Itemsets sets, double min_confidence)
      : BasicModel(kRulesLearner, std::move(signature)),
        items_(std::move(items)),
        sets_(std::move(sets)),
        min_confidence_(min_confidence) {}

  static absl::StatusOr<std::unique_ptr<Model>> Load(const StateReader& state,
                                                     const Catalog& catalog) {
    ASSIGN_OR_RETURN(Signature signature, LoadBasicSignature(state, catalog, AssociationTask()));
    ASSIGN_OR_RETURN(Levels items, Levels::Load(state, "names"));
    Itemsets sets;
    ASSIGN_OR_RETURN(sets.parents, state.Array<uint32_t>("parents"));
    ASSIGN_OR_RETURN(sets.items, state.Array<uint32_t>("items", sets.size()));
    ASSIGN_OR_RETURN(sets.counts, state.Array<uint32_t>("counts", sets.size()));
    ASSIGN_OR_RETURN(const double confidence, state.Scalar<double>("min_confidence"));
    const Field& input = signature.inputs[0];
    const bool reads_items =
        signature.inputs.size() == 1 &&
        (input.type == ColumnType::kList ? input.item : input.type) == ColumnType::kCategory;
    auto model = std::make_unique<RulesModel>(std::move(signature), std::move(items),
                                              std::move(sets), confidence);
    if (!reads_items || !model->DeriveRules()) return state.Damaged("its sets are impossible");
    return model;
  }

  // False if the sets are not a tree that is closed under taking subsets.
  bool DeriveRules() {
    if (sets_.size() == 0 || std::ranges::contains(sets_.counts, 0)) return false;
    children_.reserve(sets_.size());
    for (uint32_t set = 1; set < sets_.size(); ++set) {
      const uint32_t parent = sets_.parents[set];
      const uint32_t item = sets_.items[set];
      if (parent >= set || item >= (parent == 0 ? items_.size() : sets_.items[parent]))
        return false;
      children_[{parent, item}] = set;
    }
    // For each set, what is left of it without each of its items, with that item.
    std::vector<std::pair<uint32_t, uint32_t>> subsets;
    std::vector<size_t> ends = {0, 0};
    for (uint32_t set = 1; set < sets_.size(); ++set) {
      const uint32_t parent = sets_.parents[set];
      if (ends[parent + 1] - ends[parent] == kLongestSet) return false;
      for (size_t i = ends[parent]; i < ends[parent + 1]; ++i) {
        subsets.push_back({Child(subsets[i].first, sets_.items[set]), subsets[i].second});
        if (subsets.back().first == 0) return false;
      }
      subsets.emplace_back(parent, sets_.items[set]);
      ends.push_back(subsets.size());
      for (size_t i = ends[set]; parent != 0 && i < subsets.size(); ++i) {
        const Rule rule = {subsets[i].first, subsets[i].second, sets_.counts[set]};
        if (Confidence(rule) >= min_confidence_ * kSlack) rules_.push_back(rule);
      }
    }
    std::ranges::stable_sort(rules_, {}, &Rule::left);
    first_rule_.assign(sets_.size() + 1, 0);
    for (const Rule& rule : rules_) ++first_rule_[rule.left + 1];
    std::partial_sum(first_rule_.begin(), first_rule_.end(), first_rule_.begin());
    return true;
  }

  std::string Summary() const {
    return absl::StrCat("Found ", sets_.size() - 1, " frequent sets and ", rules_.size(),
                        " rules in ", sets_.counts[0], " baskets.");
  }

  absl::StatusOr<Table> Predict(const Table& rows, PredictContext& context) const override {
    ASSIGN_OR_RETURN(const GroupedRows baskets,
                     GroupedRows::Read(rows, signature().inputs, GroupColumn(signature().roles)));
    std::vector<int32_t> known;
    items_.Find(baskets.items[0], 0, baskets.items[0].rows(), known);
    SuggestionLists lists;
    std::vector<double> fired(rows.rows(), NAN);
    std::vector<double> held(rows.rows());
    std::vector<double> by_chance(rows.rows());
    std::vector<uint32_t> basket;
    std::vector<double> best(items_.size());
    std::vector<Suggestion> found;
    for (size_t index = 0, row = 0; index < baskets.size(); ++index) {
      basket.clear();
      for (size_t i = baskets.offsets[index]; i < baskets.offsets[index + 1]; ++i) {
        if (known[i] >= 0) basket.push_back(known[i]);
      }
      std::ranges::sort(basket);
      basket.erase(std::ranges::unique(basket).begin(), basket.end());
      found.clear();
      fired[row] = 0;
      ForEachRuleWithin(0, basket, [&](const Rule& rule) {
        ++fired[row];
        if (context.for_scoring) by_chance[row] += Support(sets_.counts[Child(0, rule.right)]);
        if (std::ranges::binary_search(basket, rule.right)) {
          ++held[row];
        } else {
          if (best[rule.right] == 0) found.push_back({0, rule.right});
          best[rule.right] = std::max(best[rule.right], Confidence(rule));
        }
      });
      for (Suggestion& one : found) one.score = std::exchange(best[one.item], 0);
      std::sort(found.begin(), found.end());
      found.resize(
          std::min<size_t>(found.size(), context.top > 0 ? context.top : kUsualSuggestions));
      for (const size_t end = baskets.lists ? row + 1 : baskets.offsets[index + 1]; row < end;
           ++row) {
        lists.AddRow(found, items_.names());
      }
    }
    std::vector<NamedColumn> outputs = std::move(lists).Finish();
    if (context.for_scoring) {
      outputs.emplace_back("rules_fired", DoubleColumn(std::move(fired)));
      outputs.emplace_back("rules_held", DoubleColumn(std::move(held)));
      outputs.emplace_back("by_chance", DoubleColumn(std::move(by_chance)));
    }
    return Table(std::move(outputs));
  }

  Json Describe() const override {
    constexpr size_t kMostBytes = 2'500'000;
    constexpr size_t kBytesBesideNames = 140;
    std::vector<std::pair<double, const Rule*>> by_lift;
    for (const Rule& rule : rules_) {
      by_lift.emplace_back(-Confidence(rule) / Support(sets_.counts[Child(0, rule.right)]), &rule);
    }
    std::ranges::sort(by_lift);
    Json list = Json::array();
    size_t bytes = 0;
    for (const auto& [minus_lift, rule] : by_lift) {
      Json names = Json::array();
      for (uint32_t set = rule->left; set != 0; set = sets_.parents[set]) {
        names.push_back(items_.names()[sets_.items[set]]);
      }
      const Json right = items_.names()[rule->right];
      const auto size = [](const Json& json) {
        return json.dump(-1, ' ', false, Json::error_handler_t::replace).size();
      };
      if ((bytes += kBytesBesideNames + size(names) + size(right)) > kMostBytes) break;
      list.push_back({{"antecedent", names},
                      {"consequent", right},
                      {"support", Support(rule->count)},
                      {"confidence", Confidence(*rule)},
                      {"lift", -minus_lift},
                      {"count", rule->count}});
    }
    Json description = {{"baskets", sets_.counts[0]},
                        {"frequent_sets", sets_.size() - 1},
                        {"rule_count", rules_.size()}};
    if (list.size() < rules_.size()) description["omitted_rules"] = rules_.size() - list.size();
    description["rules"] = std::move(list);
    return description;
  }

  size_t WorkPerRow() const override {
    return GroupColumn(signature().roles).empty() ? sets_.size() : 0;
  }
  size_t MemoryBytes() const override {
    return sizeof(*this) + items_.MemoryBytes() + 40 * sets_.size() + sizeof(Rule) * rules_.size();
  }

 private:
  struct Rule {
    uint32_t left;   // A set.
    uint32_t right;  // An item.
    uint32_t count;
  };

  void SaveParts(StateWriter& state) const override {
    state.Texts("names", items_.names());
    state.Array("parents", sets_.parents);
    state.Array("items", sets_.items);
    state.Array("counts", sets_.counts);
    state.Scalar("min_confidence", min_confidence_);
  }

  // 0 if that set is not frequent.
  uint32_t Child(uint32_t set, uint32_t item) const {
    const auto found = children_.find({set, item});
    return found == children_.end() ? 0 : found->second;
  }
  double Support(double count) const { return count / sets_.counts[0]; }
  double Confidence(const Rule& rule) const {
    return static_cast<double>(rule.count) / sets_.counts[rule.left];
  }

  // Visits each rule whose left side is `set` plus some of `lower`.
  template <class Visitor>
  void ForEachRuleWithin(uint32_t set, std::span<const uint32_t> lower,
                         const Visitor& visit) const {
    for (size_t i = first_rule_[set]; i < first_rule_[set + 1]; ++i) visit(rules_[i]);
    for (size_t i = 0; i < lower.size(); ++i) {
      if (const uint32_t child = Child(set, lower[i]))
        ForEachRuleWithin(child, lower.first(i), visit);
    }
  }

  const Levels items_;  // The frequent ones, commonest first.
  const Itemsets sets_;
  const double min_confidence_;
  absl::flat_hash_map<std::pair<uint32_t, uint32_t>, uint32_t> children_;
  std::vector<Rule> rules_;
  std::vector<uint32_t> first_rule_;  // By left side.
};

absl::StatusOr<Signature> ChooseItemColumn(const Dataset& data, std::vector<std::string>& notes) {
  std::vector<std::string> guesses;
  ASSIGN_OR_RETURN(Signature signature, ChooseColumns(WithNamedRoles(data, AssociationTask()),
                                                      AssociationTask(), guesses, false));
  if (signature.roles.size() == 2) {
    for (auto& [role, field] : signature.roles) field = {field.name, ColumnType::kCategory};
    signature.inputs = {signature.roles.at(kItemRole)};
    return signature;
  }
  std::erase_if(signature.inputs, [](const Field& input) {
    return input.type != ColumnType::kList && input.type != ColumnType::kVector;
  });
  if (!signature.roles.empty() || signature.inputs.size() != 1) {
    return Invalid("rules need one column of lists, which --format baskets gives, or both of ",
                   "--role basket=COLUMN and --role item=COLUMN");
  }
  signature.inputs[0] = {signature.inputs[0].name, ColumnType::kList};
  if (data.table.columns().size() > 1) {
    notes.push_back(absl::StrCat("Used only ", Quoted(signature.inputs[0].name), "."));
  }
  return signature;
}

// The distinct codes of the items of each basket that has any. In training, the rows of a basket
// need not be adjacent.
absl::StatusOr<std::vector<std::vector<uint32_t>>> GatherBaskets(const Table& table,
                                                                 const Signature& signature,
                                                                 const GroupedRows& groups) {
  std::vector<std::vector<uint32_t>> baskets(groups.size());
  Column ids;
  if (!groups.lists) {
    const Field& field = signature.roles.at(kBasketRole);
    ASSIGN_OR_RETURN(ids, Convert(*table.Find(field.name), field));
    baskets.resize(ids.dictionary().size());
  }
  for (size_t group = 0; group < groups.size(); ++group) {
    const int64_t index =
        groups.lists ? static_cast<int64_t>(group) : ids.code(groups.offsets[group]);
    if (index < 0) return Invalid("row ", groups.offsets[group] + 1, " names no basket");
    if (baskets[index].empty())
      baskets[index].reserve(groups.offsets[group + 1] - groups.offsets[group]);
    for (size_t i = groups.offsets[group]; i < groups.offsets[group + 1]; ++i) {
      if (const int32_t code = groups.items[0].code(i); code >= 0) baskets[index].push_back(code);
    }
  }
  std::erase_if(baskets, [](const auto& basket) { return basket.empty(); });
  if (baskets.empty()) return Invalid("the data has no baskets");
  std::vector<size_t> last_seen_in(groups.items[0].dictionary().size(), SIZE_MAX);
  for (size_t i = 0; i < baskets.size(); ++i) {
    std::erase_if(baskets[i],
                  [&](uint32_t code) { return std::exchange(last_seen_in[code], i) == i; });
  }
  return baskets;
}

class RulesLearner final : public Learner {
 public:
  explicit RulesLearner(Parameters parameters) : parameters_(std::move(parameters)) {}

  absl::StatusOr<FitResult> Fit(const Dataset& data, FitContext& context) const override {
    RETURN_IF_ERROR(context.CheckCancelled());
    FitResult result;
    ASSIGN_OR_RETURN(Signature signature, ChooseItemColumn(data, result.notes));
    ASSIGN_OR_RETURN(const GroupedRows groups,
                     GroupedRows::Read(data.table, signature.inputs, GroupColumn(signature.roles)));
    ASSIGN_OR_RETURN(const auto baskets, GatherBaskets(data.table, signature, groups));
    const double share = parameters_.Real("min_support") * kSlack;
    const MiningLimits limits = {
        std::max<size_t>(1, static_cast<size_t>(std::ceil(share * baskets.size()))),
        static_cast<size_t>(parameters_.Integer("max_length")),
        static_cast<size_t>(parameters_.Integer("max_sets"))};

    const Strings& names = groups.items[0].dictionary();
    std::vector<size_t> counts(names.size());
    for (const auto& basket : baskets) {
      for (const uint32_t code : basket) ++counts[code];
    }
    std::vector<uint32_t> order(names.size());
    std::iota(order.begin(), order.end(), 0);
    std::erase_if(order, [&](uint32_t code) { return counts[code] < limits.min_count; });
    std::ranges::sort(order, [&](uint32_t a, uint32_t b) {
      return std::tie(counts[b], names[a]) < std::tie(counts[a], names[b]);
    });
    std::vector<std::string> frequent;
    std::vector<uint32_t> ranks(names.size(), kBasketStart);
    for (const uint32_t code : order) {
      ranks[code] = frequent.size();
      frequent.push_back(names[code]);
    }
    std::vector<uint32_t> ranked;
    for (const auto& basket : baskets) {
      ranked.push_back(kBasketStart);
      const auto start = static_cast<ptrdiff_t>(ranked.size());
      for (const uint32_t code : basket) {
        if (ranks[code] != kBasketStart) ranked.push_back(ranks[code]);
      }
      std::sort(ranked.begin() + start, ranked.end());
    }
    ASSIGN_OR_RETURN(Itemsets sets, MineItemsets(ranked, frequent.size(), limits, context));
    auto model = std::make_unique<RulesModel>(std::move(signature), Levels(frequent),
                                              std::move(sets), parameters_.Real("min_confidence"));
    LEARND_CHECK(model->DeriveRules());
    result.notes.push_back(model->Summary());
    result.model = std::move(model);
    result.rows = data.table.rows();
    return result;
  }

  size_t EstimateMemory(const Dataset& data) const override {
    return 6 * data.table.MemoryBytes() + 200 * parameters_.Integer("max_sets");
  }

 private:
  const Parameters parameters_;
};

}  // namespace

CatalogEntry AssociationRulesEntry() {
  using enum ParameterSpec::Type;
  return {.name = kRulesLearner,
          .summary = "Frequent sets of items, and the rules between them, from baskets.",
          .tasks = {&AssociationTask()},
          .parameters = {{"min_support", kReal, "0.01",
                          "The least share of the baskets that a set must be in.", 0, 1},
                         {"min_confidence", kReal, "0.5",
                          "Of the baskets with a rule's left side, the least share that must have "
                          "its right side.",
                          0, 1},
                         {"max_length", kInteger, "24", "The most items in a set.", 1, kLongestSet},
                         {"max_sets", kInteger, "1000000",
                          "Training stops with an error if there are more frequent sets.", 1, 1e7}},
          .create = CreateFrom<RulesLearner>,
          .load = RulesModel::Load};
}

}  // namespace learnd
