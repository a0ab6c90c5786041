#pragma once

#include <vector>

#include "core/learners/trees/binning.h"

namespace learnd::trees {

// Appends the steps that sweep the tree at `root`, and sets `leaves` to the place of each mark.
// Returns false, and appends nothing, if the tree has too many leaves.
bool PlanSweep(std::span<const kernels::BinSplit> splits, uint32_t root,
               std::vector<kernels::SweepStep>& steps, std::vector<uint32_t>& leaves);

// Scores rows with an ensemble, to the same bits as a plain walk down each tree in turn. Values are
// binned by the ensemble's own thresholds; then small trees are swept, and large trees and small
// batches are walked. Thread-safe.
class ScoringEngine {
 public:
  // `ensemble` must have passed its Check, and must outlive the engine.
  ScoringEngine(const Ensemble& ensemble, const Features& features);

  // Writes the scores of each row in turn.
  void Score(const FeatureValues& values, double* scores) const;
  size_t MemoryBytes() const;

 private:
  // A tree that can be swept and whose leaves all add to one output. Others have no marks.
  struct Plan {
    uint32_t first_step = 0;
    uint32_t steps = 0;
    uint32_t first_mark = 0;
    uint32_t marks = 0;
    uint32_t output = 0;
  };

  void BinTests(const Features& features);
  void PlanTrees();
  template <class Sum>
  void ScoreAs(const FeatureValues& values, double* scores) const;
  template <class Sum>
  void AddTrees(kernels::BinColumns bins, size_t rows, Sum* sums) const;
  template <class Sum>
  void AddWalked(size_t first_tree, size_t trees, kernels::BinColumns bins, size_t rows,
                 Sum* sums) const;

  const Ensemble& ensemble_;
  std::vector<BinColumn> columns_;
  std::vector<kernels::BinSplit> splits_;
  std::vector<kernels::BinSet> sets_;
  std::vector<kernels::SweepStep> steps_;
  std::vector<Plan> plans_;
  std::tuple<std::vector<float>, std::vector<double>> mark_values_;  // Only one is used.
  bool walks_ = false;
};

}  // namespace learnd::trees
