#include "core/learners/cluster/linkage.h"

#include "core/learners/cluster/distance_rows.h"

// There is no matrix of distances. A cluster has a row of them, which catches up with the merges
// since it was last used; the row of a single point is made when the chain reaches it. Ward's
// distances are squared until the end.

namespace learnd {
namespace {

// The distance from a cluster of `size` points to the result of `merge` (Lance and Williams, 1967).
template <Linkage Kind>
float Combine(float to_a, float to_b, float size, const Merge& merge) {
  if (Kind == Linkage::kSingle) return std::min(to_a, to_b);
  if (Kind == Linkage::kComplete) return std::max(to_a, to_b);
  const float both = merge.a_size + merge.b_size;
  if (Kind == Linkage::kAverage) return merge.a_size / both * to_a + merge.b_size / both * to_b;
  const float share = 1 / (both + size);
  return (merge.a_size + size) * share * to_a + (merge.b_size + size) * share * to_b -
         size * share * merge.distance;
}

template <Linkage Kind>
class Chain {
 public:
  explicit Chain(const Points& points)
      : points_(points),
        distances_(points),
        sizes_(distances_.padded(), 1),
        rows_(points.rows()),
        caught_up_(points.rows()),
        in_chain_(points.rows()) {}

  absl::StatusOr<std::vector<Merge>> Run(FitContext& context) && {
    constexpr size_t kKeptRows = 64;                // Of single points, from the chain's end.
    std::vector<std::pair<uint32_t, float>> chain;  // With the distance from the one before.
    for (size_t step = 0; merges_.size() + 1 < points_.rows(); ++step) {
      if (step % 32 == 0) {
        RETURN_IF_ERROR(context.CheckCancelled());
        context.ReportProgress("merging", static_cast<double>(merges_.size()) / points_.rows());
      }
      if (chain.empty()) chain.emplace_back(0, INFINITY);
      const auto [top, arrival] = chain.back();
      in_chain_[top] = true;
      const float* row = Row(top);
      int32_t nearest = 0;
      kernels::FindLeast(row, 1, distances_.padded(), &nearest);
      if (!std::isfinite(row[nearest]))
        return Invalid("the distances are too large; leave scale at auto");
      if (row[nearest] < arrival && !in_chain_[nearest]) {
        chain.emplace_back(nearest, row[nearest]);
        if (chain.size() <= kKeptRows) continue;
        if (const uint32_t old = chain.end()[-1 - static_cast<int>(kKeptRows)].first;
            sizes_[old] == 1)
          Release(old);
        continue;
      }
      chain.pop_back();
      const uint32_t other = chain.back().first;
      chain.pop_back();
      Join(std::min(top, other), std::max(top, other), arrival);
    }
    return std::move(merges_);
  }

 private:
  float* Row(uint32_t cluster) {
    AlignedVector<float>& row = rows_[cluster];
    if (row.empty()) {
      if (!spare_.empty()) {
        row = std::move(spare_.back());
        spare_.pop_back();
      }
      row.resize(distances_.padded());
      distances_.Squared(points_[cluster], row.data());
      if (Kind != Linkage::kWard) kernels::TakeRoots(row.data(), row.size());
      row[cluster] = INFINITY;
      caught_up_[cluster] = 0;
    }
    const float size = sizes_[cluster];
    float* values = row.data();
    for (const Merge& merge : std::span(merges_).subspan(caught_up_[cluster])) {
      values[merge.a] = Combine<Kind>(values[merge.a], values[merge.b], size, merge);
      values[merge.b] = INFINITY;
    }
    caught_up_[cluster] = merges_.size();
    return values;
  }

  void Release(uint32_t cluster) {
    if (!rows_[cluster].empty()) spare_.push_back(std::exchange(rows_[cluster], {}));
  }

  void Join(uint32_t a, uint32_t b, float distance) {
    const Merge merge = {a, b, sizes_[a], sizes_[b], distance};
    float* __restrict into = Row(a);
    const float* from = Row(b);
    const float* sizes = sizes_.data();
    for (size_t i = 0, count = sizes_.size(); i < count; ++i)
      into[i] = Combine<Kind>(into[i], from[i], sizes[i], merge);
    into[a] = into[b] = INFINITY;
    merges_.push_back(merge);
    caught_up_[a] = merges_.size();
    sizes_[a] += sizes_[b];
    in_chain_[a] = in_chain_[b] = false;
    Release(b);
  }

  const Points& points_;
  const DistanceRows distances_;
  std::vector<float> sizes_;  // A cluster goes by its first point.
  std::vector<AlignedVector<float>> rows_;
  std::vector<AlignedVector<float>> spare_;
  std::vector<size_t> caught_up_;  // The merges that each row reflects.
  std::vector<bool> in_chain_;
  std::vector<Merge> merges_;
};

absl::StatusOr<std::vector<Merge>> RunChain(const Points& points, Linkage linkage,
                                            FitContext& context) {
  using enum Linkage;
  if (linkage == kSingle) return Chain<kSingle>(points).Run(context);
  if (linkage == kComplete) return Chain<kComplete>(points).Run(context);
  return linkage == kAverage ? Chain<kAverage>(points).Run(context)
                             : Chain<kWard>(points).Run(context);
}

}  // namespace

absl::StatusOr<std::vector<Merge>> Agglomerate(const Points& points, Linkage linkage,
                                               FitContext& context) {
  ASSIGN_OR_RETURN(std::vector<Merge> merges, RunChain(points, linkage, context));
  std::ranges::stable_sort(merges, {}, &Merge::distance);
  for (Merge& merge : merges) {
    if (linkage == Linkage::kWard) merge.distance = std::sqrt(std::max(merge.distance, 0.0F));
  }
  return merges;
}

}  // namespace learnd
