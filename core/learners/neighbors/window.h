#pragma once

#include <deque>

#include "core/math/neighbors.h"

namespace learnd {

// A queue of points that can be searched. New points wait in a short list, and are then indexed in
// segments that merge as they grow. Since searches are exact, the segments never affect a result.
class PointWindow {
 public:
  PointWindow(const Points& points, double power);

  size_t size() const { return end_ - first_; }
  void Push(const Points& point);
  void PopOldest();

  // As NeighborIndex's. An id is a place in the queue, from 0 for the oldest point.
  std::vector<std::vector<Neighbor>> Nearest(const Points& queries, size_t k) const;
  // Oldest first.
  Points All() const;
  size_t Work() const;
  size_t MemoryBytes() const;

 private:
  struct Segment {
    uint64_t first = 0;
    std::unique_ptr<NeighborIndex> index;

    uint64_t end() const { return first + index->points().rows(); }
  };

  // The points from number `begin` on.
  Points From(uint64_t begin) const;
  uint64_t FirstWaiting() const { return end_ - waiting_.size(); }

  size_t width_;
  double power_;
  uint64_t first_ = 0;  // Points are numbered as they come.
  uint64_t end_;
  std::deque<Segment> segments_;
  std::deque<Points> waiting_;
};

}  // namespace learnd
