#include "core/learners/association/itemsets.h"

#include <algorithm>

#include "core/math/cancellable.h"

namespace learnd {
namespace {

// Where a set's lowest item stands in the baskets, once for each basket that holds the set.
using Places = std::span<const uint32_t>;

// Finds the sets whose highest item is a given one.
class Miner {
 public:
  Miner(std::span<const uint32_t> baskets, const MiningLimits& limits, const FitContext& context,
        std::atomic<size_t>& total, Itemsets& found)
      : baskets_(baskets), limits_(limits), context_(context), total_(total), found_(found) {}

  absl::Status Visit(uint32_t parent, uint32_t item, Places places, size_t length) {
    // Every subset of a frequent set is frequent too.
    if (++total_ > limits_.max_sets || (size_t{1} << length) - 1 > limits_.max_sets) {
      return absl::ResourceExhaustedError(
          absl::StrCat("more than ", limits_.max_sets, " sets of items are in ", limits_.min_count,
                       " or more baskets; raise min_support or max_sets, or lower max_length"));
    }
    if ((work_ += places.size()) > 1 << 18) {
      work_ = 0;
      RETURN_IF_ERROR(context_.CheckCancelled());
    }
    const auto set = static_cast<uint32_t>(found_.size());
    found_.Add(parent, item, places.size());
    if (length == limits_.max_length) return absl::OkStatus();

    tally_.resize(std::max<size_t>(tally_.size(), item));
    std::vector<uint32_t> met;
    ForEachLower(places, [&](uint32_t lower, uint32_t /*place*/) {
      if (tally_[lower]++ == 0) met.push_back(lower);
    });
    std::erase_if(met, [&](uint32_t lower) {
      if (tally_[lower] < limits_.min_count) tally_[lower] = 0;
      return tally_[lower] == 0;
    });
    if (met.empty()) return absl::OkStatus();
    std::ranges::sort(met);
    // From here a tally is the item's next slot. Slot 0 takes the rare items, without a branch.
    std::vector<uint32_t> starts = {1};
    for (const uint32_t lower : met)
      starts.push_back(starts.back() + std::exchange(tally_[lower], starts.back()));
    std::vector<uint32_t> slots(starts.back());
    ForEachLower(places, [&](uint32_t lower, uint32_t place) {
      slots[tally_[lower]] = place;
      tally_[lower] += tally_[lower] != 0 ? 1 : 0;
    });
    for (const uint32_t lower : met) tally_[lower] = 0;
    for (size_t i = 0; i < met.size(); ++i) {
      RETURN_IF_ERROR(
          Visit(set, met[i], {&slots[starts[i]], starts[i + 1] - starts[i]}, length + 1));
    }
    return absl::OkStatus();
  }

 private:
  template <class Visitor>
  void ForEachLower(Places places, const Visitor& visit) const {
    for (uint32_t place : places) {
      while (baskets_[--place] != kBasketStart) visit(baskets_[place], place);
    }
  }

  const std::span<const uint32_t> baskets_;
  const MiningLimits& limits_;
  const FitContext& context_;
  std::atomic<size_t>& total_;
  Itemsets& found_;
  std::vector<uint32_t> tally_;  // By item; all 0 between visits.
  size_t work_ = 0;
};

}  // namespace

absl::StatusOr<Itemsets> MineItemsets(std::span<const uint32_t> baskets, size_t items,
                                      const MiningLimits& limits, FitContext& context) {
  std::vector<std::vector<uint32_t>> places(items);
  for (size_t place = 0; place < baskets.size(); ++place) {
    if (baskets[place] != kBasketStart) places[baskets[place]].push_back(place);
  }
  std::vector<Itemsets> branches(items);
  std::atomic<size_t> total = 0;
  std::atomic<size_t> done = 0;
  RETURN_IF_ERROR(TryInParallel(items, context, [&](size_t item) {
    context.ReportProgress("finding frequent sets", static_cast<double>(done++) / items);
    if (places[item].size() < limits.min_count) return absl::OkStatus();
    return Miner(baskets, limits, context, total, branches[item]).Visit(0, item, places[item], 1);
  }));
  Itemsets all;
  all.Add(0, 0, std::ranges::count(baskets, kBasketStart));
  for (const Itemsets& branch : branches) {
    const size_t first = all.size();
    for (size_t i = 0; i < branch.size(); ++i) {
      all.Add(i == 0 ? 0 : first + branch.parents[i], branch.items[i], branch.counts[i]);
    }
  }
  return all;
}

}  // namespace learnd
