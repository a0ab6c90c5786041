#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>
#include <span>
#include <vector>

#include "core/learners/trees/features.h"
#include "core/math/kernels/tree_scoring.h"

// Trees as they are stored, whoever grew them.

namespace learnd::trees {

using kernels::kLeaf;

inline constexpr size_t kMaxDepth = 1000;

// A question about one feature. Many splits may share it.
struct Test {
  uint32_t feature = 0;
  bool missing_right = false;
  double threshold = 0;          // A larger number goes right.
  std::vector<uint32_t> levels;  // Of a feature that has levels: those that go right, rising.

  bool GoesRight(const Feature& tested, double value) const {
    if (!tested.has_levels()) return missing_right ? !(value <= threshold) : value > threshold;
    return std::isnan(value) ? missing_right
                             : std::binary_search(levels.begin(), levels.end(), value);
  }
};

struct Split {
  uint32_t test = 0;
  std::array<uint32_t, 2> next{};  // Left and right: a later split, or kLeaf plus a leaf's number.
  std::array<float, 2> cover{};    // How much of the training data went each way.
};

// What a leaf adds to one output. Many places may share a leaf.
struct LeafValue {
  uint32_t output = 0;
  double value = 0;
};

// How scores become predictions. The values are stored in models: append only.
enum class Link : uint8_t {
  kIdentity,  // A value, or a probability for each label.
  kLogistic,  // The log-odds of the second of two labels.
  kSoftmax,
  kExponential,
};

// The score of an output is  offset + scale * (its start + the leaves' values, tree after tree).
struct Ensemble {
  std::vector<Test> tests;
  std::vector<Split> splits;
  std::vector<uint32_t> roots;  // As Split::next.
  std::vector<uint32_t> leaf_starts = {0};
  std::vector<LeafValue> leaf_values;
  std::vector<double> starts;
  double offset = 0;
  double scale = 1;
  bool float_sums = false;  // Whether the sum in brackets is rounded to a float at each step.
  Link link = Link::kIdentity;

  size_t outputs() const { return starts.size(); }
  size_t leaves() const { return leaf_starts.size() - 1; }
  std::span<const LeafValue> leaf(uint32_t place) const {
    return {leaf_values.data() + leaf_starts[place - kLeaf],
            leaf_values.data() + leaf_starts[place - kLeaf + 1]};
  }
  // Returns the new leaf's place.
  uint32_t AddLeaf(std::span<const LeafValue> values);

  // The depth of the deepest tree, or what makes these trees unsafe to use.
  absl::StatusOr<size_t> Check(const Features& features) const;

  void Save(StateWriter state) const;
  // The result is not checked.
  static absl::StatusOr<Ensemble> Load(const StateReader& state);
  size_t MemoryBytes() const;
};

}  // namespace learnd::trees
