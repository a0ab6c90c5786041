// Breiman's random forest: the mean of unpruned trees, each grown on a bootstrap sample of the rows
// with a random few of the columns tried at each node.

#include <cmath>
#include <numeric>

#include "core/learners/trees/impurity_splitter.h"
#include "core/learners/trees/learners.h"
#include "core/learners/trees/supervised_trees.h"
#include "core/math/parallel.h"

namespace learnd {
namespace trees {
namespace {

struct BaggedTree {
  GrownTree tree;
  std::vector<uint64_t> out_of_bag;  // A bit for each row.
  // Until the tree is collected: node n has the values from starts[n] up to starts[n + 1].
  std::vector<uint32_t> starts;
  std::vector<LeafValue> values;
  std::vector<uint32_t> places;  // Afterwards: each node's leaf in the ensemble.
};

double ColumnFraction(const Training& training) {
  if (!training.parameters.IsAuto("column_fraction")) {
    return training.parameters.Real("column_fraction");
  }
  const auto columns = static_cast<double>(std::max<size_t>(training.rows.columns().size(), 1));
  return (training.targets.labels.empty() ? std::ceil(columns / 3) : std::sqrt(columns)) / columns;
}

BaggedTree GrowBaggedTree(const Training& training, ImpuritySplitter& splitter, uint64_t seed) {
  const Parameters& parameters = training.parameters;
  const size_t rows = training.rows.rows();
  QuickRandom random(seed);
  std::vector<uint8_t> repeats(rows);
  const double draws = std::ceil(parameters.Real("row_fraction") * static_cast<double>(rows));
  for (auto left = static_cast<size_t>(draws); left > 0; --left) ++repeats[random.Below(rows)];
  splitter.Reset(repeats, random.Bits());

  BaggedTree bagged;
  bagged.tree = GrowTree(splitter,
                         {static_cast<size_t>(parameters.Integer("max_depth")),
                          static_cast<size_t>(parameters.Integer("max_leaves"))},
                         training.interruption);
  bagged.out_of_bag.resize((rows + 63) / 64);
  for (size_t row = 0; row < rows; ++row) {
    bagged.out_of_bag[row / 64] |= static_cast<uint64_t>(repeats[row] == 0) << row % 64;
  }
  bagged.starts.resize(bagged.tree.nodes() + 1);
  for (const uint32_t node : bagged.tree.Leaves()) {
    const size_t before = bagged.values.size();
    if (const std::optional<uint32_t> label = splitter.KnownLabel(node)) {
      bagged.values.push_back({*label, 1});
    } else {
      splitter.AppendOutcome(node, bagged.values);
    }
    bagged.starts[node + 1] = bagged.values.size() - before;
  }
  std::partial_sum(bagged.starts.begin(), bagged.starts.end(), bagged.starts.begin());
  return bagged;
}

void Collect(const Training& training, std::span<BaggedTree> forest) {
  Ensemble& ensemble = training.model.ensemble;
  const uint32_t labels = training.targets.labels.size();
  ensemble.starts.resize(std::max(labels, 1U));
  ensemble.scale = 1 / static_cast<double>(forest.size());
  // Most leaves have one label, and share the leaf with that label's number.
  for (uint32_t label = 0; label < labels; ++label)
    ensemble.AddLeaf(std::array{LeafValue{label, 1}});
  size_t splits = 0;
  for (const BaggedTree& bagged : forest) splits += bagged.tree.splits.size();
  ensemble.splits.reserve(splits);
  TreeCollector collector(training);
  for (BaggedTree& bagged : forest) {
    if (training.interruption.Happened()) return;
    bagged.places.resize(bagged.tree.nodes());
    collector.Add(bagged.tree, [&](uint32_t node) {
      const std::span<const LeafValue> own(&bagged.values[bagged.starts[node]],
                                           bagged.starts[node + 1] - bagged.starts[node]);
      const bool pure = labels > 0 && own.size() == 1;
      return bagged.places[node] = pure ? kLeaf + own[0].output : ensemble.AddLeaf(own);
    });
    bagged.starts = std::vector<uint32_t>();
    bagged.values = std::vector<LeafValue>();
    bagged.tree.facts = std::vector<GrownTree::Facts>();
  }
}

struct Errors {
  double sum = 0;
  double weight = 0;
};

// Predicts each of rows [begin, end) by the trees that did not see it. `begin` is a multiple of 64.
Errors OutOfBagErrors(const Training& training, std::span<const BaggedTree> forest, size_t begin,
                      size_t end) {
  const Ensemble& ensemble = training.model.ensemble;
  const size_t outputs = ensemble.outputs();
  std::vector<double> sums((end - begin) * outputs);
  std::vector<uint32_t> votes(end - begin);
  std::vector<uint16_t> rows;
  std::vector<uint32_t> places;
  for (const BaggedTree& bagged : forest) {
    if (training.interruption.Happened()) return {};
    rows.clear();
    for (size_t first = begin; first < end; first += 64) {
      for (uint64_t bits = bagged.out_of_bag[first / 64]; bits != 0; bits &= bits - 1) {
        rows.push_back(first - begin + std::countr_zero(bits));
      }
    }
    places.assign(rows.size(), bagged.tree.root);
    kernels::Walk(bagged.tree.splits.data(), bagged.tree.sets, training.rows.bins().From(begin),
                  rows.data(), places);
    for (size_t i = 0; i < rows.size(); ++i) {
      ++votes[rows[i]];
      for (const auto& [output, value] : ensemble.leaf(bagged.places[places[i] - kLeaf])) {
        sums[rows[i] * outputs + output] += value;
      }
    }
  }
  Errors errors;
  for (size_t row = begin; row < end; ++row) {
    if (votes[row - begin] == 0) continue;
    const std::span<const double> own(&sums[(row - begin) * outputs], outputs);
    const double error =
        training.targets.labels.empty()
            ? std::pow(own[0] / votes[row - begin] - training.targets.values[row], 2)
            : std::ranges::max_element(own) - own.begin() != training.targets.classes[row];
    errors.sum += training.weight(row) * error;
    errors.weight += training.weight(row);
  }
  return errors;
}

void NoteOutOfBagError(const Training& training, std::span<const BaggedTree> forest) {
  constexpr size_t kBlockRows = 4096;
  const size_t rows = training.rows.rows();
  std::vector<Errors> blocks((rows + kBlockRows - 1) / kBlockRows);
  ParallelFor(blocks.size(), [&](size_t block) {
    const size_t begin = block * kBlockRows;
    blocks[block] = OutOfBagErrors(training, forest, begin, std::min(begin + kBlockRows, rows));
  });
  Errors total;
  for (const auto& [sum, weight] : blocks) total = {total.sum + sum, total.weight + weight};
  if (total.weight == 0) return;
  const bool amounts = training.targets.labels.empty();
  const double error = amounts ? std::sqrt(total.sum / total.weight) : total.sum / total.weight;
  training.model.facts.push_back({amounts ? "out_of_bag_rmse" : "out_of_bag_error", error});
  training.notes.push_back(
      absl::StrCat("The out-of-bag ", amounts ? "RMSE" : "error rate", " is ", error, "."));
}

absl::Status Grow(const Training& training) {
  ImpurityOptions options = ImpurityOptions::Of(training.parameters, training.targets);
  options.column_fraction = ColumnFraction(training);
  std::vector<BaggedTree> forest(training.parameters.Integer("trees"));
  std::vector<uint64_t> seeds(forest.size());
  QuickRandom random(training.parameters.Integer("seed"));
  for (uint64_t& seed : seeds) seed = random.Bits();
  std::vector<std::optional<ImpuritySplitter>> splitters(ThreadCount());
  std::unique_ptr<RowPanels> panels = ImpuritySplitter::PanelsFor(training.rows);
  std::atomic<size_t> done = 0;
  ShareOut(forest.size(), splitters.size(), [&](size_t worker, size_t index) {
    if (training.interruption.Happened()) return;
    if (!splitters[worker]) {
      splitters[worker].emplace(training.rows, panels.get(), training.targets, options,
                                training.interruption);
    }
    forest[index] = GrowBaggedTree(training, *splitters[worker], seeds[index]);
    training.context.ReportProgress("growing trees", static_cast<double>(++done) / forest.size());
  });
  splitters.clear();
  panels.reset();
  Collect(training, forest);
  RETURN_IF_ERROR(training.interruption.status());
  training.context.ReportProgress("finding the out-of-bag error", 0);
  NoteOutOfBagError(training, forest);
  return absl::OkStatus();
}

size_t EstimateMemory(const Parameters& parameters, size_t rows, size_t columns, size_t labels) {
  // Amounts end with a leaf for each row drawn; labels, if they can be learned, with far fewer.
  size_t leaves =
      rows * 2 / 3 / std::max<size_t>(parameters.Integer("min_leaf_rows"), labels > 0 ? 4 : 1);
  if (const size_t most = parameters.Integer("max_leaves")) leaves = std::min(leaves, most);
  if (const size_t depth = parameters.Integer("max_depth"); depth > 0 && depth < 32) {
    leaves = std::min(leaves, size_t{1} << depth);
  }
  constexpr size_t kLeafBytes = 110;
  return rows * (columns + ThreadCount() * 32) +
         parameters.Integer("trees") * (leaves * kLeafBytes + rows / 8);
}

TreeMethod Method() {
  TreeMethod method = {
      .name = "forest",
      .summary = "A random forest, with its out-of-bag error and the importance of each feature.",
      .parameters = {TreesParameter("100", "How many trees to average."),
                     MaxDepthParameter("0"),
                     MaxLeavesParameter("0"),
                     {.name = "row_fraction",
                      .default_value = "1",
                      .help = "How many rows to draw for each tree, with replacement, as a share "
                              "of all.",
                      .min = 0.001,
                      .max = 1},
                     {.name = "column_fraction",
                      .default_value = "auto",
                      .help = "The share of the features tried at each split. auto is the square "
                              "root of their number for labels, and a third for amounts.",
                      .max = 1}},
      .grow = Grow,
      .estimate_memory = EstimateMemory};
  std::ranges::move(ImpurityOptions::Declare("1"), std::back_inserter(method.parameters));
  return method;
}

}  // namespace
}  // namespace trees

CatalogEntry ForestEntry() { return trees::TreeMethodEntry<trees::Method>(); }

}  // namespace learnd
