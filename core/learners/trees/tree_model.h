#pragma once

#include <memory>
#include <string>
#include <vector>

#include "core/learners/trees/ensemble.h"
#include "core/model/catalog.h"

// The one model behind every tree learner, and behind imported trees.

namespace learnd::trees {

// The kind whose description has rules, and whose explanations have a path.
inline constexpr char kSingleTree[] = "tree";
// The kind of an imported model too.
inline constexpr char kBoostedTrees[] = "boosted_trees";

struct TreeModelParts {
  std::string kind;
  Signature signature;
  std::vector<std::string> labels;  // For classification.
  Features features;
  Ensemble ensemble;
  std::vector<double> gains;  // What the splits on each feature gained in training, or empty.
  std::vector<Metric> facts;  // For the description.
};

// Parts that do not fit together are an INVALID_ARGUMENT error that says how.
absl::StatusOr<std::unique_ptr<Model>> MakeTreeModel(TreeModelParts parts);

absl::StatusOr<std::unique_ptr<Model>> LoadTreeModel(const StateReader& state,
                                                     const Catalog& catalog);

}  // namespace learnd::trees
