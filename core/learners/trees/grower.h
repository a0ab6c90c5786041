#pragma once

#include <array>
#include <vector>

#include "absl/functional/function_ref.h"
#include "core/learners/trees/binning.h"
#include "core/math/kernels/tree_partition.h"

// The one tree builder. What makes a good split is left to a Splitter.
//
// Nodes are numbered as they are made: the root is 0, and split k makes 2k + 1 and 2k + 2.

namespace learnd::trees {

// The best split of a node.
struct Cut {
  double gain = 0;  // 0 if the node cannot be split.
  uint32_t column = 0;
  uint32_t rule = 0;  // With kSetRule, the bins in `set` go right.
  kernels::BinSet set;
  std::array<float, 2> cover{};

  // For a column of numbers, where no row has a bin between `last_left` and `first_right`, which
  // is kMissingBin if only missing values go right.
  void SetThreshold(uint32_t last_left, uint32_t first_right, bool missing_right);
  // For a column of categories, given the bins that have rows. Other bins go with kOtherBin if it
  // is among them, and otherwise with the larger cover, which must be set. That side becomes the
  // left one; returns whether that swapped the sides.
  bool SetCategories(std::span<const uint8_t> order, size_t left_bins);
};

class Splitter {
 public:
  virtual ~Splitter() = default;
  virtual Cut SearchRoot() = 0;
  // Gives the rows of `node` to the nodes `left` and `left + 1`. Returns their cuts if `search`.
  virtual std::array<Cut, 2> Divide(uint32_t node, const Cut& cut, uint32_t left, bool search) = 0;
};

struct GrownTree {
  struct Facts {
    uint32_t node = 0;
    double gain = 0;
    std::array<float, 2> cover{};
  };

  uint32_t root = kLeaf;  // A leaf's number is that of its node.
  std::vector<kernels::BinSplit> splits;
  std::vector<Facts> facts;  // Of each split.
  std::vector<kernels::BinSet> sets;

  size_t nodes() const { return 2 * splits.size() + 1; }
  // The nodes that were not split, in order.
  std::vector<uint32_t> Leaves() const;
};

// 0 means no limit.
struct TreeLimits {
  size_t max_depth = 0;
  size_t max_leaves = 0;
};

// Under a limit on leaves, the cut that gains most is always made next. An interruption leaves the
// tree unfinished.
GrownTree GrowTree(Splitter& splitter, TreeLimits limits, const Interruption& interruption);

// Appends what can be reached of `tree`, with the test and leaf that the two functions choose.
void AppendTree(const GrownTree& tree, absl::FunctionRef<uint32_t(size_t split)> test_of,
                absl::FunctionRef<uint32_t(uint32_t node, size_t depth)> leaf_of,
                Ensemble& ensemble);

// PartitionRows by `cut`.
template <class Row>
size_t Partition(std::span<Row> rows, Row* scratch, kernels::BinColumns bins, const Cut& cut) {
  return kernels::PartitionRows(rows, scratch, bins.column(cut.column), cut.rule, cut.set);
}

// ParallelFor if `worthwhile`, and otherwise a plain loop.
void ForEach(size_t count, bool worthwhile, absl::FunctionRef<void(size_t)> body);

// Calls body(worker, i) for each i below `count`. Calls that overlap have different workers, which
// are below `workers`, so that each can keep its own scratch space.
void ShareOut(size_t count, size_t workers, absl::FunctionRef<void(size_t, size_t)> body);

}  // namespace learnd::trees
