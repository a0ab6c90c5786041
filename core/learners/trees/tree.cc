// One tree, pruned by cost-complexity as in CART: a subtree stays only if it reduces the impurity
// by more than a price for each leaf that it adds. Unless given, the price is the one at which
// trees grown without some rows have the least squared error, or Brier score, on those rows.

#include <cmath>
#include <numeric>

#include "core/learners/trees/impurity_splitter.h"
#include "core/learners/trees/learners.h"
#include "core/learners/trees/supervised_trees.h"
#include "core/math/parallel.h"

namespace learnd {
namespace trees {
namespace {

constexpr size_t kFolds = 5;

// Prices are shares of the root's impurity. From the largest, so that a tie prunes more.
std::vector<double> Prices() {
  std::vector<double> prices;
  for (int step = 0; step <= 60; ++step) prices.push_back(std::exp2(-0.5 * step));
  return prices;
}

class Cart {
 public:
  // Grows on the rows whose `used` is 1.
  Cart(const Training& training, const RowPanels* panels, std::vector<uint8_t> used)
      : training_(training),
        used_(std::move(used)),
        options_(ImpurityOptions::Of(training.parameters, training.targets)),
        splitter_(training.rows, panels, training.targets, options_, training.interruption) {
    splitter_.Reset(used_, training.parameters.Integer("seed"));
    const Parameters& parameters = training.parameters;
    tree_ = GrowTree(splitter_,
                     {static_cast<size_t>(parameters.Integer("max_depth")),
                      static_cast<size_t>(parameters.Integer("max_leaves"))},
                     training.interruption);
    impurity_ = RootImpurity();
  }

  const GrownTree& tree() const { return tree_; }

  // A node's value for each output. One more row, shared among the labels as they are at the root,
  // keeps probabilities from 0 and 1.
  std::vector<LeafValue> Outcome(uint32_t node) {
    std::vector<LeafValue> seen;
    const double weight = splitter_.AppendOutcome(node, seen);
    if (training_.targets.labels.empty()) return seen;
    std::vector<LeafValue> smoothed = root_shares_;
    for (const auto& [label, share] : seen) smoothed[label].value += share * weight;
    for (LeafValue& own : smoothed) own.value /= weight + 1;
    return smoothed;
  }

  void Prune(double price) {
    const std::vector<bool> kept = KeptSplits(price);
    const auto prune = [&](uint32_t& place) {
      if (place < kLeaf && !kept[place]) place = kLeaf + tree_.facts[place].node;
    };
    prune(tree_.root);
    for (kernels::BinSplit& split : tree_.splits) std::ranges::for_each(split.next, prune);
  }

  // The error on the rows that were not used, at each of `prices`.
  std::vector<double> HeldOutErrors(std::span<const double> prices) {
    std::vector<uint32_t> rows;
    for (size_t row = 0; row < used_.size(); ++row) {
      if (used_[row] == 0) rows.push_back(row);
    }
    std::vector<uint32_t> scratch(rows.size());
    std::vector<double> as_leaf(tree_.nodes());
    FindErrors(tree_.root, rows, scratch.data(), as_leaf);
    std::vector<double> errors;
    for (const double price : prices) {
      const std::vector<bool> kept = KeptSplits(price);
      std::vector<double> pruned = as_leaf;
      for (size_t k = kept.size(); k-- > 0;) {
        if (kept[k]) pruned[tree_.facts[k].node] = pruned[2 * k + 1] + pruned[2 * k + 2];
      }
      errors.push_back(pruned[0]);
    }
    return errors;
  }

 private:
  double RootImpurity() {
    const Targets& targets = training_.targets;
    std::vector<LeafValue> seen;
    const double weight = splitter_.AppendOutcome(0, seen);
    double impurity = 0;
    for (size_t row = 0; row < targets.values.size(); ++row) {
      impurity +=
          used_[row] * training_.weight(row) * std::pow(targets.values[row] - seen[0].value, 2);
    }
    if (targets.labels.empty()) return impurity;
    for (uint32_t label = 0; label < targets.labels.size(); ++label)
      root_shares_.push_back({label});
    for (const auto& [label, share] : seen) {
      root_shares_[label].value = share;
      impurity +=
          share * (options_.impurity == kernels::Impurity::kGini ? 1 - share : -std::log2(share));
    }
    return weight * impurity;
  }

  std::vector<bool> KeptSplits(double price) const {
    std::vector<bool> kept(tree_.splits.size());
    std::vector<double> profits(tree_.nodes());
    for (size_t k = kept.size(); k-- > 0;) {
      const double profit =
          tree_.facts[k].gain + profits[2 * k + 1] + profits[2 * k + 2] - price * impurity_;
      kept[k] = profit > 0;
      profits[tree_.facts[k].node] = std::max(profit, 0.0);
    }
    return kept;
  }

  // Sets the error that each node from `place` down would have on its part of `rows` as a leaf.
  void FindErrors(uint32_t place, std::span<uint32_t> rows, uint32_t* scratch,
                  std::vector<double>& errors) {
    if (rows.empty()) return;
    const Targets& targets = training_.targets;
    const uint32_t node = place >= kLeaf ? place - kLeaf : tree_.facts[place].node;
    const std::vector<LeafValue> outcome = Outcome(node);
    double squares = 0;
    for (const LeafValue& own : outcome) squares += own.value * own.value;
    for (const uint32_t row : rows) {
      errors[node] +=
          training_.weight(row) * (targets.labels.empty()
                                       ? std::pow(targets.values[row] - outcome[0].value, 2)
                                       : 1 + squares - 2 * outcome[targets.classes[row]].value);
    }
    if (place >= kLeaf) return;
    const auto [column, rule, next] = tree_.splits[place];
    Cut cut{.column = column, .rule = std::min(rule, kernels::kSetRule)};
    if (rule >= kernels::kSetRule) cut.set = tree_.sets[rule - kernels::kSetRule];
    const size_t left = Partition(rows, scratch, training_.rows.bins(), cut);
    FindErrors(next[0], rows.first(left), scratch, errors);
    FindErrors(next[1], rows.subspan(left), scratch, errors);
  }

  const Training& training_;
  const std::vector<uint8_t> used_;
  const ImpurityOptions options_;
  ImpuritySplitter splitter_;
  GrownTree tree_;
  std::vector<LeafValue> root_shares_;
  double impurity_ = 0;
};

absl::Status Grow(const Training& training) {
  const size_t rows = training.rows.rows();
  const bool choose = training.parameters.IsAuto("pruning");
  const size_t folds = choose && rows >= 2 * kFolds ? FoldsToTry(rows, kFolds) : 0;
  const std::vector<uint8_t> dealt =
      DealFolds(training, kFolds, training.parameters.Integer("seed"));
  const std::vector<double> prices = Prices();
  const std::unique_ptr<RowPanels> panels = ImpuritySplitter::PanelsFor(training.rows);
  std::optional<Cart> whole;
  std::vector<std::vector<double>> errors(folds, std::vector<double>(prices.size()));
  std::atomic<size_t> begun = 0;
  ShareOut(folds + 1, ThreadCount(), [&](size_t /*worker*/, size_t index) {
    if (training.interruption.Happened()) return;
    training.context.ReportProgress("growing trees", static_cast<double>(begun++) / (folds + 1));
    std::vector<uint8_t> used(rows);
    for (size_t row = 0; row < rows; ++row) used[row] = dealt[row] + 1U != index ? 1 : 0;
    if (index == 0) {
      whole.emplace(training, panels.get(), std::move(used));
    } else if (std::ranges::contains(used, 1)) {
      errors[index - 1] = Cart(training, panels.get(), std::move(used)).HeldOutErrors(prices);
    }
  });
  RETURN_IF_ERROR(training.interruption.status());

  double price = choose ? 0 : training.parameters.Real("pruning");
  for (size_t fold = 1; fold < folds; ++fold) {
    std::ranges::transform(errors[0], errors[fold], errors[0].begin(), std::plus());
  }
  if (folds > 0) price = prices[std::ranges::min_element(errors[0]) - errors[0].begin()];
  whole->Prune(price);
  Ensemble& ensemble = training.model.ensemble;
  ensemble.starts.resize(std::max<size_t>(training.targets.labels.size(), 1));
  TreeCollector(training).Add(
      whole->tree(), [&](uint32_t node) { return ensemble.AddLeaf(whole->Outcome(node)); });
  training.model.facts.push_back({"pruning", price});
  return absl::OkStatus();
}

size_t EstimateMemory(const Parameters& /*parameters*/, size_t rows, size_t columns,
                      size_t labels) {
  const size_t at_once = 1 + std::min(ThreadCount(), FoldsToTry(std::max<size_t>(rows, 1), kFolds));
  return rows * (columns + at_once * 100 + labels * sizeof(LeafValue));
}

TreeMethod Method() {
  TreeMethod method = {
      .name = kSingleTree,
      .summary = "One pruned decision tree, which can be read as rules.",
      .parameters = {MaxDepthParameter("0"),
                     MaxLeavesParameter("0"),
                     {.name = "pruning",
                      .default_value = "auto",
                      .help = "The share of the root's impurity that each further leaf must "
                              "remove; 0 prunes nothing. auto chooses it on held-out rows.",
                      .max = 1}},
      .grow = Grow,
      .estimate_memory = EstimateMemory};
  std::ranges::move(ImpurityOptions::Declare("1"), std::back_inserter(method.parameters));
  return method;
}

}  // namespace
}  // namespace trees

CatalogEntry TreeEntry() { return trees::TreeMethodEntry<trees::Method>(); }

}  // namespace learnd
