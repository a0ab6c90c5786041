#include "core/learners/neighbors/window.h"

namespace learnd {
namespace {

constexpr size_t kMostWaiting = 64;
// Readers wait while segments merge, so they stop growing at this many coordinates.
constexpr size_t kLargestMerge = 1 << 20;

}  // namespace

PointWindow::PointWindow(const Points& points, double power)
    : width_(points.width()), power_(power), end_(points.rows()) {
  if (end_ > 0) segments_.emplace_back(0, NeighborIndex::Build(points, power, /*parallel=*/false));
}

void PointWindow::Push(const Points& point) {
  waiting_.push_back(point);
  ++end_;
  if (waiting_.size() < kMostWaiting) return;
  uint64_t begin = FirstWaiting();
  size_t kept = segments_.size();
  for (; kept > 0; --kept) {
    const uint64_t earlier = std::max(segments_[kept - 1].first, first_);
    if (begin - earlier > end_ - begin || (end_ - earlier) * (width_ + 32) > kLargestMerge) break;
    begin = earlier;
  }
  Segment merged = {begin, NeighborIndex::Build(From(begin), power_, /*parallel=*/false)};
  segments_.resize(kept);
  segments_.push_back(std::move(merged));
  waiting_.clear();
}

void PointWindow::PopOldest() {
  ++first_;
  if (segments_.empty()) {
    waiting_.pop_front();
  } else if (segments_.front().end() == first_) {
    segments_.pop_front();
  }
}

std::vector<std::vector<Neighbor>> PointWindow::Nearest(const Points& queries, size_t k) const {
  std::vector<NeighborList> lists(queries.rows(), NeighborList(k));
  for (const auto& [first, index] : segments_) {
    index->Search(queries, first_ - std::min(first, first_), first, lists);
  }
  std::vector<std::vector<Neighbor>> found;
  for (size_t q = 0; q < queries.rows(); ++q) {
    uint64_t number = FirstWaiting();
    for (const Points& point : waiting_) {
      lists[q].Offer({SumOfPowers(queries[q], point[0], power_), number++});
    }
    found.push_back(std::move(lists[q]).Finish(power_));
    for (Neighbor& neighbor : found.back()) neighbor.id -= first_;
  }
  return found;
}

Points PointWindow::From(uint64_t begin) const {
  return Points::Of(end_ - begin, width_, [&](size_t i) {
    const uint64_t number = begin + i;
    if (number >= FirstWaiting()) return waiting_[number - FirstWaiting()][0];
    const Segment& segment = *std::ranges::upper_bound(segments_, number, {}, &Segment::end);
    return segment.index->points()[number - segment.first];
  });
}

Points PointWindow::All() const {
  if (segments_.size() != 1 || !waiting_.empty()) return From(first_);
  const auto& [first, index] = segments_.front();
  return index->points().Slice(first_ - first, end_ - first);
}

size_t PointWindow::Work() const {
  size_t work = waiting_.size() * 8 * width_;
  for (const Segment& segment : segments_) work += segment.index->Work();
  return work;
}

size_t PointWindow::MemoryBytes() const {
  size_t bytes = kMostWaiting * (sizeof(Points) + 4 * width_);
  for (const Segment& segment : segments_) bytes += segment.index->MemoryBytes();
  return bytes;
}

}  // namespace learnd
