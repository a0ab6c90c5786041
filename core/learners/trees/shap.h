#pragma once

#include <span>
#include <vector>

#include "core/learners/trees/ensemble.h"

namespace learnd::trees {

// TreeSHAP: the Shapley value of each term in a row's score, where a term that is not known sends
// the row down both branches in proportion to their cover. Not thread-safe.
class ShapExplainer {
 public:
  // So many rows share one pass over the trees.
  static constexpr size_t kMostRows = 32;

  struct Row {
    const double* features = nullptr;  // A value for each.
    double* shares = nullptr;          // One for each term, at first 0.
  };

  // The references must outlive it. `depth` is that of the deepest tree.
  ShapExplainer(const Ensemble& ensemble, const Features& features, const Features::Terms& terms,
                size_t depth);

  // Sets the shares of up to kMostRows rows. Returns the score when no term is known; with a row's
  // shares, that adds up to its score of `output`.
  double Explain(std::span<const Row> rows, uint32_t output);

 private:
  // What the splits on one term, on the way to a node, let through.
  struct Passage {
    double cover = 1;     // As a share.
    uint32_t rows = ~0U;  // A bit for each.
  };
  // The work space of the nodes at one depth. Each array has runs of a value for each point.
  struct Level {
    std::vector<double> products;  // By row.
    std::vector<double> sums;      // By row.
    // Of the edge into the node, by how many of the passages before and after it a row passes.
    std::vector<double> ratios;
    std::vector<double> credits;
  };

  double ValueOf(uint32_t leaf) const;
  double Visit(uint32_t place, size_t depth);
  void WeighEdge(double cover_before, double share, Level& below) const;

  const Ensemble& ensemble_;
  const Features& features_;
  const Features::Terms& terms_;
  std::vector<std::vector<uint32_t>> roots_;  // Of the trees that add to each output.
  std::vector<double> points_;
  std::vector<double> weights_;
  std::vector<Level> levels_;
  std::vector<Passage> passages_;  // By term.

  std::span<const Row> rows_;
  uint32_t output_ = 0;
};

}  // namespace learnd::trees
