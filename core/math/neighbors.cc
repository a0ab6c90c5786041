#include "core/math/neighbors.h"

namespace learnd {

void NeighborList::Add(const Neighbor& neighbor) {
  if (kept_.size() < most_) {
    if (kept_.empty()) kept_.reserve(std::min<size_t>(most_, 32));
    kept_.push_back(neighbor);
    if (kept_.size() < most_) return;
    std::make_heap(kept_.begin(), kept_.end());
  } else {
    size_t hole = 0;
    for (size_t child = 1; child < most_; child = 2 * hole + 1) {
      if (child + 1 < most_ && kept_[child] < kept_[child + 1]) ++child;
      if (kept_[child] < neighbor) break;
      kept_[std::exchange(hole, child)] = kept_[child];
    }
    kept_[hole] = neighbor;
  }
  worst_ = kept_.front();
}

std::vector<Neighbor> NeighborList::Finish(double power) && {
  if (most_ != SIZE_MAX) std::sort(kept_.begin(), kept_.end());
  for (auto& [distance, id] : kept_) {
    distance = power == 2 ? std::sqrt(distance) : std::pow(distance, 1 / power);
  }
  return std::move(kept_);
}

std::unique_ptr<NeighborIndex> NeighborIndex::Build(Points points, double power, bool parallel) {
  // A tree's search grows exponentially with the width. The scan is best at Euclidean distances.
  const double tree_work = 8 * std::pow(power == 2 ? 3 : 2, points.width());
  const bool tree = points.sparse_entries() == 0 && points.width() > 0 &&
                    tree_work < static_cast<double>(points.rows());
  return (tree ? BuildNeighborTree : BuildNeighborScan)(std::move(points), power, parallel);
}

std::vector<std::vector<Neighbor>> NeighborIndex::Collect(const Points& queries,
                                                          const NeighborList& empty) const {
  std::vector<NeighborList> lists(queries.rows(), empty);
  Search(queries, 0, 0, lists);
  std::vector<std::vector<Neighbor>> found;
  found.reserve(lists.size());
  for (NeighborList& list : lists) found.push_back(std::move(list).Finish(power_));
  return found;
}

std::vector<std::vector<Neighbor>> NeighborIndex::Nearest(const Points& queries, size_t k) const {
  return Collect(queries, NeighborList(k));
}

std::vector<std::vector<Neighbor>> NeighborIndex::Within(const Points& queries,
                                                         double radius) const {
  // The distances decide, not their powers, which round differently.
  auto found = Collect(queries, NeighborList(SIZE_MAX, std::pow(radius, power_) * (1 + 1e-12)));
  for (std::vector<Neighbor>& neighbors : found) {
    std::erase_if(neighbors, [&](const Neighbor& neighbor) { return neighbor.distance > radius; });
  }
  return found;
}

}  // namespace learnd
