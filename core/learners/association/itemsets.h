#pragma once

#include <span>
#include <vector>

#include "core/model/learner.h"

namespace learnd {

// A tree of sets. Set 0 is empty; any other is an earlier set plus an item below all of that set's.
struct Itemsets {
  std::vector<uint32_t> parents;
  std::vector<uint32_t> items;
  std::vector<uint32_t> counts;  // Of the baskets that hold the set.

  size_t size() const { return parents.size(); }
  void Add(uint32_t parent, uint32_t item, uint32_t count) {
    parents.push_back(parent);
    items.push_back(item);
    counts.push_back(count);
  }
};

inline constexpr uint32_t kBasketStart = UINT32_MAX;

struct MiningLimits {
  size_t min_count = 1;
  size_t max_length = 0;
  size_t max_sets = 0;
};

// Every set that is in enough baskets, depth first by occurrence deliver (Uno and others, 2004).
// `baskets` has, for each basket, kBasketStart and then distinct items in rising order. It is
// fastest if common items have low numbers. More than max_sets sets are an error.
absl::StatusOr<Itemsets> MineItemsets(std::span<const uint32_t> baskets, size_t items,
                                      const MiningLimits& limits, FitContext& context);

}  // namespace learnd
