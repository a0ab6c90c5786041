#include "core/learners/trees/grower.h"

#include <algorithm>
#include <atomic>

#include "core/math/parallel.h"

namespace learnd::trees {
namespace {

struct Bud {
  Cut cut;
  uint32_t node = 0;
  uint32_t depth = 0;
};

bool IsWorse(const Bud& a, const Bud& b) {
  return a.cut.gain != b.cut.gain ? a.cut.gain < b.cut.gain : a.node > b.node;
}

// Returns the number of the left child.
uint32_t AddSplit(const Bud& bud, GrownTree& tree) {
  const uint32_t index = tree.splits.size();
  (bud.node == 0 ? tree.root : tree.splits[(bud.node - 1) / 2].next[(bud.node - 1) % 2]) = index;
  const uint32_t left = 2 * index + 1;
  tree.splits.push_back({bud.cut.column, bud.cut.rule, {kLeaf + left, kLeaf + left + 1}});
  tree.facts.push_back({bud.node, bud.cut.gain, bud.cut.cover});
  if (bud.cut.rule == kernels::kSetRule) {
    tree.splits.back().rule += tree.sets.size();
    tree.sets.push_back(bud.cut.set);
  }
  return left;
}

}  // namespace

void Cut::SetThreshold(uint32_t last_left, uint32_t first_right, bool missing_right) {
  const uint32_t middle =
      first_right == kernels::kMissingBin ? 255 : (last_left + first_right - 1) / 2;
  rule = kernels::AboveRule(middle, missing_right);
}

bool Cut::SetCategories(std::span<const uint8_t> order, size_t left_bins) {
  const size_t other = std::ranges::find(order, kernels::kOtherBin) - order.begin();
  const bool swapped = other < order.size() ? other >= left_bins : cover[1] > cover[0];
  if (swapped) std::swap(cover[0], cover[1]);
  rule = kernels::kSetRule;
  set = {};
  for (const uint8_t bin : swapped ? order.first(left_bins) : order.subspan(left_bins))
    set.Add(bin);
  return swapped;
}

std::vector<uint32_t> GrownTree::Leaves() const {
  if (splits.empty()) return {0};
  std::vector<uint32_t> leaves;
  leaves.reserve(splits.size() + 1);
  for (const kernels::BinSplit& split : splits) {
    for (const uint32_t next : split.next) {
      if (next >= kLeaf) leaves.push_back(next - kLeaf);
    }
  }
  return leaves;
}

GrownTree GrowTree(Splitter& splitter, TreeLimits limits, const Interruption& interruption) {
  // A splitter looks for an interruption itself where a single node takes long.
  constexpr size_t kSplitsBetweenChecks = 256;
  const size_t max_depth = limits.max_depth == 0 ? kMaxDepth : limits.max_depth;
  const bool best_first = limits.max_leaves > 0;
  GrownTree tree;
  std::vector<Bud> buds;
  const auto add_bud = [&](const Cut& cut, uint32_t node, uint32_t depth) {
    if (cut.gain == 0) return;
    buds.push_back({cut, node, depth});
    if (best_first) std::ranges::push_heap(buds, IsWorse);
  };
  const auto has_room = [&] { return tree.splits.size() + 1 != limits.max_leaves; };
  add_bud(splitter.SearchRoot(), 0, 0);
  while (!buds.empty() && has_room()) {
    if (best_first) std::ranges::pop_heap(buds, IsWorse);
    const Bud bud = buds.back();
    buds.pop_back();
    const uint32_t left = AddSplit(bud, tree);
    const std::array<Cut, 2> cuts =
        splitter.Divide(bud.node, bud.cut, left, bud.depth + 1 < max_depth && has_room());
    add_bud(cuts[1], left + 1, bud.depth + 1);
    add_bud(cuts[0], left, bud.depth + 1);
    if (tree.splits.size() % kSplitsBetweenChecks == 0 && interruption.Happened()) break;
  }
  return tree;
}

void AppendTree(const GrownTree& tree, absl::FunctionRef<uint32_t(size_t split)> test_of,
                absl::FunctionRef<uint32_t(uint32_t node, size_t depth)> leaf_of,
                Ensemble& ensemble) {
  const auto append = [&](this const auto& self, uint32_t place, size_t depth) -> uint32_t {
    if (place >= kLeaf) return leaf_of(place - kLeaf, depth);
    const uint32_t index = ensemble.splits.size();
    ensemble.splits.push_back({test_of(place), {}, tree.facts[place].cover});
    for (const size_t side : {0, 1}) {
      const uint32_t next = self(tree.splits[place].next[side], depth + 1);
      ensemble.splits[index].next[side] = next;
    }
    return index;
  };
  ensemble.roots.push_back(append(tree.root, 0));
}

void ForEach(size_t count, bool worthwhile, absl::FunctionRef<void(size_t)> body) {
  if (worthwhile) return ParallelFor(count, body);
  for (size_t i = 0; i < count; ++i) body(i);
}

void ShareOut(size_t count, size_t workers, absl::FunctionRef<void(size_t, size_t)> body) {
  std::atomic<size_t> next = 0;
  ParallelFor(std::min(workers, count), [&](size_t worker) {
    for (size_t i = next++; i < count; i = next++) body(worker, i);
  });
}

}  // namespace learnd::trees
