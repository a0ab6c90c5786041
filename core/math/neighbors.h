#pragma once

#include <limits>
#include <memory>
#include <vector>

#include "core/math/points.h"

// The one neighbour search. It is exact: it finds what comparing every pair by SumOfPowers would.
// The distance is Minkowski's, with power 1 for Manhattan and 2 for Euclidean.

namespace learnd {

inline constexpr double kLargestMinkowskiPower = 16;

struct Neighbor {
  double distance = 0;
  uint64_t id = 0;

  auto operator<=>(const Neighbor&) const = default;
};

// The best neighbours of one query so far. Until Finish, a distance is a sum of powers.
class NeighborList {
 public:
  // Keeps the `most` nearest within `limit`, and of equally near ones those of the lowest ids.
  explicit NeighborList(size_t most, double limit = std::numeric_limits<double>::infinity())
      : most_(most), worst_{limit, UINT64_MAX} {}

  double limit() const { return worst_.distance; }
  bool Admits(const Neighbor& neighbor) const { return neighbor < worst_; }
  void Offer(const Neighbor& neighbor) {
    if (Admits(neighbor)) Add(neighbor);
  }
  // With true distances. Nearest first, unless `most` was SIZE_MAX.
  std::vector<Neighbor> Finish(double power) &&;

 private:
  void Add(const Neighbor& neighbor);

  size_t most_;
  Neighbor worst_;
  std::vector<Neighbor> kept_;  // A heap once it is full.
};

// Immutable, so thread-safe. Searches run on the calling thread; give them a few hundred queries
// at a time. Points and queries have one layout, and are all InRange.
class NeighborIndex {
 public:
  // A k-d tree for few dimensions, and otherwise a scan by matrix products.
  // Only a fit may build it in parallel.
  static std::unique_ptr<NeighborIndex> Build(Points points, double power, bool parallel = true);
  // Roughly what an index allocates beside its points.
  static size_t EstimateMemory(size_t rows, size_t width) { return rows * (4 * width + 24); }
  virtual ~NeighborIndex() = default;

  const Points& points() const { return points_; }
  double power() const { return power_; }

  // For each query, the k > 0 nearest points, nearest first. An id is a row of points().
  std::vector<std::vector<Neighbor>> Nearest(const Points& queries, size_t k) const;
  // For each query, every point no further than `radius`, in an order that the points decide.
  std::vector<std::vector<Neighbor>> Within(const Points& queries, double radius) const;

  // Offers each query's list the rows from `first_row` on, row r with the id first_id + r.
  virtual void Search(const Points& queries, size_t first_row, uint64_t first_id,
                      std::span<NeighborList> lists) const = 0;
  // Roughly the multiplications of one query.
  virtual size_t Work() const = 0;
  virtual size_t MemoryBytes() const = 0;

 protected:
  NeighborIndex(Points points, double power) : points_(std::move(points)), power_(power) {}

 private:
  std::vector<std::vector<Neighbor>> Collect(const Points& queries,
                                             const NeighborList& empty) const;

  const Points points_;
  const double power_;
};

// The two kinds. A tree takes no sparse coordinates.
std::unique_ptr<NeighborIndex> BuildNeighborTree(Points points, double power, bool parallel);
std::unique_ptr<NeighborIndex> BuildNeighborScan(Points points, double power, bool parallel);

}  // namespace learnd
