#pragma once

#include <vector>

#include "core/learners/trees/gradient_splitter.h"
#include "core/learners/trees/supervised_trees.h"

namespace learnd::trees {

// What all boosting runs of one fit share. Amounts are boosted as (amount - offset) / scale, which
// keeps their digits in a float.
struct BoostingProblem {
  // `loss` must suit the targets.
  BoostingProblem(const Training& fit, kernels::BoostingLoss loss, double quantile);

  const Training& training;
  const RowPanels panels;
  kernels::BoostingRows rows;  // All but the scores, gradients and Hessians.
  std::vector<float> targets;
  std::vector<float> weights;
  double offset = 0;
  double scale = 1;
};

struct BoostingOptions {
  double learning_rate = 0;  // Of the first round.
  bool rate_rises = false;   // A long run needs far fewer trees, and loses little, if it does.
  TreeLimits limits;
  GradientOptions splitting;

  double RateAt(size_t round) const;
};

struct BoostedTree {
  GrownTree tree;
  std::vector<float> values;  // By node.
};

// One run of gradient boosting.
class Booster {
 public:
  // `problem` must outlive it. `held_out` is empty, or is 1 for the rows not to learn from, which
  // must not be all.
  Booster(const BoostingProblem& problem, BoostingOptions options, std::vector<uint8_t> held_out,
          size_t threads, uint64_t seed);

  // The scores before any tree.
  const std::vector<float>& starts() const { return starts_; }
  // Grows a tree for each output, and adds them to the scores.
  std::vector<BoostedTree> Round();
  // The weighted sum of the held-out rows' losses.
  double HeldOutLoss() const;

 private:
  void FindStarts();
  BoostedTree GrowOne(GradientSplitter& splitter, size_t output, uint64_t seed) const;
  double ResidualQuantile(std::span<const uint32_t> rows) const;
  // Adds `trees`, if any, to the scores, and finds the gradients.
  void Advance(std::span<const BoostedTree> trees);

  const BoostingProblem& problem_;
  const BoostingOptions options_;
  const std::vector<uint8_t> held_out_;
  std::vector<uint32_t> held_out_rows_;
  const size_t threads_;
  size_t rounds_ = 0;
  QuickRandom random_;
  BufferWriter<float> scores_;
  BufferWriter<float> gradients_;
  BufferWriter<float> hessians_;
  kernels::BoostingRows rows_;
  std::vector<kernels::GradientSizes> sizes_;  // By output.
  std::vector<float> starts_;
  std::vector<GradientSplitter> splitters_;
};

}  // namespace learnd::trees
