#include "core/evaluate/splits.h"

#include <algorithm>
#include <numeric>

#include "core/math/random.h"

namespace learnd {

Folds::Folds(size_t rows, std::span<const int32_t> classes, size_t count, uint64_t seed)
    : count_(count), folds_(rows) {
  std::vector<std::vector<uint32_t>> groups;
  if (classes.empty()) {
    groups.emplace_back(rows);
    std::iota(groups[0].begin(), groups[0].end(), 0);
  } else {
    groups = RowsByClass(classes, std::ranges::max(classes) + 1);
  }
  Random random(seed);
  size_t dealt = 0;
  for (std::vector<uint32_t>& group : groups) {
    random.Shuffle(std::span(group));
    for (const uint32_t row : group) folds_[row] = dealt++ % count;
  }
}

std::vector<uint32_t> Folds::Rows(size_t fold, bool inside) const {
  std::vector<uint32_t> rows;
  for (uint32_t row = 0; row < folds_.size(); ++row) {
    if ((folds_[row] == fold) == inside) rows.push_back(row);
  }
  return rows;
}

std::vector<std::vector<uint32_t>> RowsByClass(std::span<const int32_t> classes, size_t count) {
  std::vector<std::vector<uint32_t>> rows(count);
  for (uint32_t row = 0; row < classes.size(); ++row) rows[classes[row]].push_back(row);
  return rows;
}

}  // namespace learnd
