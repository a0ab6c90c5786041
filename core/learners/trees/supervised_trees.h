#pragma once

#include <string>
#include <vector>

#include "core/features/matrix_learner.h"
#include "core/learners/trees/grower.h"
#include "core/learners/trees/tree_model.h"

// What tree, forest and boosted_trees share: from a data set to binned rows, and from grown trees
// to a model.

namespace learnd::trees {

// One fit.
struct Training {
  const Parameters& parameters;
  const Targets& targets;  // No weight is 0.
  const BinnedRows& rows;
  FitContext& context;
  const Interruption& interruption;
  std::vector<std::string>& notes;
  TreeModelParts& model;  // All but its ensemble, gains and facts are set.

  double weight(size_t row) const { return targets.weights.empty() ? 1 : targets.weights[row]; }
};

// Adds trees that were grown on a training's rows to its model.
class TreeCollector {
 public:
  explicit TreeCollector(const Training& training);
  // `leaf_of` gives the place of a node's leaf in the model's ensemble.
  void Add(const GrownTree& tree, absl::FunctionRef<uint32_t(uint32_t node)> leaf_of);

 private:
  const Training& training_;
  std::vector<std::vector<uint32_t>> tests_;  // By column and rule: 1 plus the test, or 0.
};

// Deals the rows into `folds` parts of nearly equal size, each with its share of every label.
std::vector<uint8_t> DealFolds(const Training& training, size_t folds, uint64_t seed);

// How many of `folds` parts to hold out in turn, so that a few thousand rows are held out in all.
size_t FoldsToTry(size_t rows, size_t folds);

ParameterSpec TreesParameter(std::string default_value, std::string help);
ParameterSpec MaxDepthParameter(std::string default_value, std::string help = "");
ParameterSpec MaxLeavesParameter(std::string default_value, std::string help = "");

struct TreeMethod {
  std::string name;
  std::string summary;
  std::vector<ParameterSpec> parameters;  // Beside those that all three have.
  // An interruption need not be reported.
  absl::Status (*grow)(const Training& training) = nullptr;
  // Roughly what `grow` allocates. `labels` is 0 for regression.
  size_t (*estimate_memory)(const Parameters& parameters, size_t rows, size_t columns,
                            size_t labels) = nullptr;
};

CatalogEntry DescribeTreeMethod(const TreeMethod& method);
std::unique_ptr<Learner> CreateTreeLearner(const TreeMethod& method, const Parameters& parameters);

template <TreeMethod (*Method)()>
CatalogEntry TreeMethodEntry() {
  CatalogEntry entry = DescribeTreeMethod(Method());
  entry.create = [](const Parameters& parameters,
                    Learners /*children*/) -> absl::StatusOr<std::unique_ptr<Learner>> {
    return CreateTreeLearner(Method(), parameters);
  };
  return entry;
}

}  // namespace learnd::trees
