#include "core/learners/trees/ensemble.h"

#include <algorithm>
#include <cmath>

namespace learnd::trees {
namespace {

absl::Status CheckTests(const Ensemble& ensemble, const Features& features) {
  for (const Test& test : ensemble.tests) {
    if (test.feature >= features.size()) return Invalid("a split tests a feature that is absent");
    if (std::isnan(test.threshold)) return Invalid("a threshold is not a number");
    const bool named = features[test.feature].kind == Feature::Kind::kCategory;
    if (std::ranges::adjacent_find(test.levels, std::greater_equal()) != test.levels.end() ||
        (named && !test.levels.empty() &&
         test.levels.back() >= features.levels(test.feature).size())) {
      return Invalid("a split lists a category that is unknown or out of order");
    }
  }
  return absl::OkStatus();
}

absl::Status CheckValues(const Ensemble& ensemble) {
  if (ensemble.leaf_starts.empty() || ensemble.leaf_starts[0] != 0 ||
      !std::ranges::is_sorted(ensemble.leaf_starts) ||
      ensemble.leaf_starts.back() != ensemble.leaf_values.size()) {
    return Invalid("the leaves do not match their values");
  }
  // So that no sum of them overflows.
  const double most = (ensemble.float_sums ? 1e38 : 1e200) / (ensemble.roots.size() + 1);
  const auto moderate = [&](double value) { return std::abs(value) <= most; };
  bool finite = std::ranges::all_of(ensemble.starts, moderate) &&
                std::abs(ensemble.offset) <= 1e200 && std::abs(ensemble.scale) <= 1e101;
  for (const auto& [output, value] : ensemble.leaf_values) {
    if (output >= ensemble.outputs()) return Invalid("a leaf adds to an output that is absent");
    finite &= moderate(value);
  }
  return finite ? absl::OkStatus() : Invalid("a leaf's value is not finite, or too large to add");
}

}  // namespace

uint32_t Ensemble::AddLeaf(std::span<const LeafValue> values) {
  leaf_values.insert(leaf_values.end(), values.begin(), values.end());
  leaf_starts.push_back(leaf_values.size());
  return kLeaf + leaves() - 1;
}

absl::StatusOr<size_t> Ensemble::Check(const Features& features) const {
  RETURN_IF_ERROR(CheckTests(*this, features));
  RETURN_IF_ERROR(CheckValues(*this));
  std::vector<uint16_t> depths(splits.size());  // 0 until reached.
  const auto reach = [&](uint32_t place, uint16_t depth) {
    if (place >= kLeaf) return place - kLeaf < leaves();
    return place < splits.size() && std::exchange(depths[place], depth) == 0;
  };
  bool sound = true;
  for (const uint32_t root : roots) sound &= reach(root, 1);
  for (size_t index = 0; sound && index < splits.size(); ++index) {
    const Split& split = splits[index];
    if (depths[index] > kMaxDepth) return Invalid("a tree is deeper than the limit of ", kMaxDepth);
    if (!(std::min(split.cover[0], split.cover[1]) >= 0) ||
        !std::isfinite(split.cover[0] + split.cover[1])) {
      return Invalid("a node's share of the training rows is negative or not finite");
    }
    sound = depths[index] > 0 && split.test < tests.size() &&
            reach(split.next[0], depths[index] + 1) && reach(split.next[1], depths[index] + 1);
  }
  if (!sound) return Invalid("its nodes do not form trees");
  return depths.empty() ? 0 : std::ranges::max(depths);
}

size_t Ensemble::MemoryBytes() const {
  size_t bytes = tests.size() * sizeof(Test) + splits.size() * sizeof(Split) +
                 (roots.size() + leaf_starts.size()) * sizeof(uint32_t) +
                 leaf_values.size() * sizeof(LeafValue);
  for (const Test& test : tests) bytes += test.levels.size() * sizeof(uint32_t);
  return bytes;
}

}  // namespace learnd::trees
