#pragma once

#include <numeric>

#include "core/learners/cluster/space.h"
#include "core/model/catalog.h"

// The model of a clustering that has no centres: it keeps training points with their clusters.

namespace learnd {

struct Exemplars {
  Points points;
  std::vector<int32_t> clusters;
  // A row joins the lowest cluster that has a point this near, and is otherwise noise. If this is
  // below 0, it joins that of the nearest point.
  double radius = -1;
  std::string description;  // A JSON object.
};

std::unique_ptr<Model> MakeExemplarModel(const char* kind, Space::Fitted fitted,
                                         Exemplars exemplars);
absl::StatusOr<std::unique_ptr<Model>> LoadExemplarModel(const char* kind, const StateReader& state,
                                                         const Catalog& catalog);

// Sets of rows that only ever merge. The root of a set is its first row.
class DisjointSets {
 public:
  explicit DisjointSets(size_t rows) : parents_(rows) {
    std::iota(parents_.begin(), parents_.end(), 0);
  }

  uint32_t Root(uint32_t row) {
    while (parents_[row] != row) row = parents_[row] = parents_[parents_[row]];
    return row;
  }
  void Join(uint32_t a, uint32_t b) {
    a = Root(a);
    b = Root(b);
    parents_[std::max(a, b)] = std::min(a, b);
  }
  // The set of each of `rows`, which rise and include the roots, numbered in order of appearance.
  std::vector<int32_t> Number(std::span<const uint32_t> rows) {
    std::vector<int32_t> by_root(parents_.size());
    std::vector<int32_t> numbers;
    for (int32_t next = 0; const uint32_t row : rows) {
      if (Root(row) == row) by_root[row] = next++;
      numbers.push_back(by_root[Root(row)]);
    }
    return numbers;
  }

 private:
  std::vector<uint32_t> parents_;
};

}  // namespace learnd
