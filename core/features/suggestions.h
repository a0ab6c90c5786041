#pragma once

#include <algorithm>
#include <span>
#include <vector>

#include "core/data/builders.h"
#include "core/data/table.h"

namespace learnd {

inline constexpr uint32_t kUsualSuggestions = 10;

struct Suggestion {
  double score;
  uint32_t item;

  // Better first.
  bool operator<(const Suggestion& other) const {
    return score != other.score ? score > other.score : item < other.item;
  }
};

// Builds the outputs "items" and "scores".
class SuggestionLists {
 public:
  void AddRow(std::span<const Suggestion> suggestions, std::span<const std::string> names) {
    for (const Suggestion& suggestion : suggestions) {
      items_.Add(names[suggestion.item]);
      scores_.push_back(suggestion.score);
    }
    offsets_.push_back(scores_.size());
  }
  std::vector<NamedColumn> Finish() && {
    const Buffer<uint64_t> offsets(std::move(offsets_));
    return {
        {"items", Column::Lists(offsets, std::move(items_).Finish())},
        {"scores", Column::Lists(offsets, Column::Numbers(Buffer<double>(std::move(scores_))))}};
  }

 private:
  std::vector<uint64_t> offsets_ = {0};
  CategoryBuilder items_;
  std::vector<double> scores_;
};

}  // namespace learnd
