#pragma once

#include <span>
#include <vector>

#include "core/learners/trees/ensemble.h"

namespace learnd::trees {

// TreeSHAP: the Shapley value of each term in a row's score, where a term that is not known sends
// the row down both branches in proportion to their cover. Not thread-safe.
class ShapExplainer {
 public:
  // The references must outlive it. `depth` is that of the deepest tree.
  ShapExplainer(const Ensemble& ensemble, const Features& features, const Features::Terms& terms,
                size_t depth);

  // Sets a value for each term from a value for each feature. Returns the score when no term is
  // known; with the values, that adds up to the row's score of `output`.
  double Explain(std::span<const double> row, uint32_t output, std::span<double> values);

 private:
  // What the splits on one term, on the way to a node, let through.
  struct Passage {
    double unknown = 1;  // The share of the cover.
    double known = 1;    // 1 if the row itself passes, and otherwise 0.
  };

  double Visit(uint32_t place, size_t depth);
  double* Level(size_t depth) { return &levels_[4 * depth * points_.size()]; }

  const Ensemble& ensemble_;
  const Features& features_;
  const Features::Terms& terms_;
  std::vector<std::vector<uint32_t>> roots_;  // Of the trees that add to each output.
  std::vector<double> points_;
  std::vector<double> weights_;
  std::vector<double> levels_;
  std::vector<Passage> passages_;  // By term.

  std::span<const double> row_;
  uint32_t output_ = 0;
  std::span<double> values_;
};

}  // namespace learnd::trees
