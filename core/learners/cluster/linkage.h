#pragma once

#include "core/math/points.h"

namespace learnd {

enum class Linkage : uint8_t { kSingle, kComplete, kAverage, kWard };

// Of the clusters that hold points `a` and `b`.
struct Merge {
  uint32_t a;
  uint32_t b;
  float a_size;
  float b_size;
  float distance;
};

// Every merge of agglomerative clustering, nearest first, by the nearest-neighbour chain. Takes
// time in the square of the points, and at most 2 bytes for each of that square.
absl::StatusOr<std::vector<Merge>> Agglomerate(const Points& points, Linkage linkage,
                                               FitContext& context);

}  // namespace learnd
