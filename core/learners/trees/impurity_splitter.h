#pragma once

#include <vector>

#include "core/features/matrix_learner.h"
#include "core/learners/trees/grower.h"
#include "core/math/aligned_vector.h"
#include "core/math/kernels/tree_impurity.h"
#include "core/math/quick_random.h"

namespace learnd::trees {

struct ImpurityOptions {
  kernels::Impurity impurity = kernels::Impurity::kGini;
  uint32_t min_leaf_rows = 1;
  double column_fraction = 1;  // Of the columns, not counting those that cannot be cut.

  // `criterion` and `min_leaf_rows`.
  static std::vector<ParameterSpec> Declare(std::string min_leaf_rows);
  static ImpurityOptions Of(const Parameters& parameters, const Targets& targets);
};

// Splits as CART does, a column at a time, which suits deep trees and few columns at each node.
// Serves one tree after another.
class ImpuritySplitter final : public Splitter {
 public:
  // The references must outlive it, and so must `panels`, which PanelsFor gives.
  ImpuritySplitter(const BinnedRows& rows, const RowPanels* panels, const Targets& targets,
                   ImpurityOptions options, const Interruption& interruption);

  // Null if the bins are so few that they stay in the cache anyway.
  static std::unique_ptr<RowPanels> PanelsFor(const BinnedRows& rows);

  // Begins a tree in which each row counts `repeats` times. Some row must count.
  void Reset(std::span<const uint8_t> repeats, uint64_t seed);
  Cut SearchRoot() override;
  std::array<Cut, 2> Divide(uint32_t node, const Cut& cut, uint32_t left, bool search) override;

  // The label of all a node's rows, if growing has already found that they have one.
  std::optional<uint32_t> KnownLabel(uint32_t node) const;
  // Appends the mean target of a node's rows, or the share of each label among them, and returns
  // their weight.
  double AppendOutcome(uint32_t node, std::vector<LeafValue>& values);

 private:
  std::span<kernels::WeightedRow> RowsOf(uint32_t node) {
    return std::span(rows_).subspan(nodes_[node].begin, nodes_[node].size);
  }
  // These return the score of the node left whole, or nothing if it is pure.
  std::optional<double> SurveyLabels(uint32_t node, kernels::ImpureNode& impure);
  std::optional<double> SurveyValues(kernels::ImpureNode& impure);
  // Draws the columns from `first` on, a few of them, and returns where they end.
  size_t DrawColumns(size_t first, size_t wanted, const kernels::ImpureNode& impure);
  // For one of the columns last drawn, counted from the first.
  void TryColumn(size_t index, const BinColumn& column, kernels::ImpureNode& impure,
                 kernels::ImpurityCut& cut);
  Cut Search(uint32_t node);

  struct Node {
    uint32_t begin = 0;
    uint32_t size = 0;
    uint32_t labels = 0;  // Its rows' labels are numbered below this; or 1 if they are all one.
  };

  const BinnedRows& binned_;
  const RowPanels* panels_;
  const Targets& targets_;
  const ImpurityOptions options_;
  const Interruption& interruption_;
  QuickRandom random_{0};
  std::span<const uint8_t> repeats_;
  double weight_unit_ = 1;
  std::vector<kernels::WeightedRow> rows_;
  std::vector<kernels::WeightedRow> scratch_;
  std::vector<Node> nodes_;
  std::vector<uint32_t> columns_;
  const size_t columns_wanted_;
  // The columns last drawn: where their bins are, and those of the node or their cuts.
  std::array<const uint8_t*, 32> drawn_{};
  size_t drawn_step_ = 1;
  std::vector<uint8_t> gathered_;
  kernels::FewRowCuts few_{};
  std::vector<double> deviations_;
  AlignedVector<int32_t> label_weights_;
  std::vector<uint32_t> new_labels_;
  std::vector<double> label_sums_;
  AlignedVector<int32_t> bin_labels_;
  kernels::BinTallies tallies_;
};

}  // namespace learnd::trees
