#include "core/math/neighbors.h"

#include <gtest/gtest.h>

#include <map>

#include "core/math/random.h"

namespace learnd {
namespace {

struct Cloud {
  size_t width;
  size_t sparse_width = 0;
  double spread = 1;
  double centre = 0;
  bool whole = false;  // Whole coordinates, so that distances tie.

  Points Draw(size_t rows, uint64_t seed) const {
    Random random(seed);
    const auto draw = [&] {
      const double value = centre + spread * random.Normal();
      return static_cast<float>(whole ? std::round(value) : value);
    };
    std::vector<float> dense(rows * width);
    std::ranges::generate(dense, draw);
    SparseRows sparse;
    sparse.Clear();
    for (size_t row = 0; row < rows; ++row) {
      for (uint32_t index = 0; index < sparse_width; ++index) {
        if (random.Below(8) != 0) continue;
        sparse.indices.push_back(index);
        sparse.values.push_back(draw());
      }
      sparse.offsets.push_back(sparse.indices.size());
    }
    return {rows, width, dense, sparse};
  }
};

double PlainDistance(const Point& a, const Point& b, double power) {
  std::map<size_t, double> gaps;
  for (size_t e = 0; e < a.indices.size(); ++e) gaps[a.indices[e]] += a.values[e];
  for (size_t e = 0; e < b.indices.size(); ++e) gaps[b.indices[e]] -= b.values[e];
  double sum = 0;
  for (const auto& [index, gap] : gaps) sum += std::pow(std::abs(gap), power);
  for (size_t j = 0; j < a.dense.size(); ++j) {
    sum += std::pow(std::abs(double{a.dense[j]} - b.dense[j]), power);
  }
  return std::pow(sum, 1 / power);
}

void ExpectBruteForce(const NeighborIndex& index, const Points& queries) {
  constexpr size_t kNearest = 7;
  const auto nearest = index.Nearest(queries, kNearest);
  for (size_t q = 0; q < queries.rows(); ++q) {
    std::vector<Neighbor> all;
    for (size_t row = 0; row < index.points().rows(); ++row) {
      all.push_back({PlainDistance(queries[q], index.points()[row], index.power()), row});
    }
    std::ranges::sort(all);
    ASSERT_EQ(nearest[q].size(), kNearest);
    for (size_t i = 0; i < kNearest; ++i) {
      ASSERT_EQ(nearest[q][i].id, all[i].id);
      ASSERT_NEAR(nearest[q][i].distance, all[i].distance, 1e-12 * all[i].distance);
    }
    const double radius = nearest[q].back().distance;
    const auto inside = [&](const Neighbor& one) { return one.distance <= radius * (1 + 1e-12); };
    EXPECT_EQ(std::ssize(index.Within(queries.Slice(q, q + 1), radius)[0]),
              std::ranges::count_if(all, inside));
  }
}

TEST(NeighborSearch, EqualsBruteForce) {
  const Cloud clouds[] = {{.width = 1},
                          {.width = 3, .whole = true},
                          {.width = 37},
                          {.width = 20, .spread = 1e-3, .centre = 100},
                          {.width = 5, .spread = 1e13},
                          {.width = 5, .spread = 1e-20},
                          {.width = 2, .sparse_width = 30},
                          {.width = 0, .sparse_width = 20, .whole = true}};
  for (const Cloud& cloud : clouds) {
    for (const double power : {2.0, 1.0, 3.0, 1.5}) {
      if (cloud.whole && power == 1.5) continue;  // Rounding would break its ties.
      SCOPED_TRACE(testing::Message() << "cloud " << &cloud - clouds << ", power " << power);
      const Points points = cloud.Draw(300, 1);
      const Points queries = cloud.Draw(21, 2);
      ExpectBruteForce(*BuildNeighborScan(points, power, true), queries);
      if (cloud.sparse_width == 0)
        ExpectBruteForce(*BuildNeighborTree(points, power, true), queries);
    }
  }
}

TEST(NeighborSearch, FindsAllOfTooFewPoints) {
  const Cloud cloud = {.width = 2};
  for (const auto build : {BuildNeighborScan, BuildNeighborTree}) {
    for (const size_t rows : {0, 1, 3}) {
      EXPECT_EQ(build(cloud.Draw(rows, 1), 2, true)->Nearest(cloud.Draw(1, 2), 5)[0].size(), rows);
    }
  }
}

}  // namespace
}  // namespace learnd
