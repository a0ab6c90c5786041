#pragma once

#include <span>
#include <string>
#include <vector>

#include "core/learners/trees/ensemble.h"

namespace learnd::trees {

// Puts the first tree of an ensemble into words. Users' names and categories are Quoted.
class RuleWriter {
 public:
  // The references must outlive it. `labels` is empty for regression.
  RuleWriter(const Ensemble& ensemble, const Features& features, const Schema& inputs,
             std::span<const std::string> labels);

  // The conditions that a row meets from the root down, given a value for each feature.
  std::string Path(std::span<const double> row) const;

  // Adds "nodes", from the root down, and "rules", one for each of those with no children. A tree
  // too large for a description is cut off, and "omitted_nodes" counts the rest.
  void Describe(Json& description) const;

 private:
  struct Node;

  std::string Condition(const Test& test, bool right, bool or_missing) const;
  std::string LevelList(const Test& test) const;
  std::vector<std::string> Conditions(std::span<const Node> nodes, size_t index) const;
  // Adds the mean of the leaves below `place`, times `share`, and returns the number of nodes.
  size_t AddMean(uint32_t place, double share, std::vector<double>& mean) const;
  size_t DescribeOutcome(const Node& node, Json& record) const;

  const Ensemble& ensemble_;
  const Features& features_;
  std::vector<std::string> names_;
  std::span<const std::string> labels_;
};

}  // namespace learnd::trees
