#include "core/math/kernels/tree_impurity.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <functional>

#include "core/math/kernels/lanes.h"
#include "core/math/kernels/tree_gradients.h"
#include "core/math/kernels/tree_scoring.h"

namespace learnd::kernels {
namespace {

constexpr uint64_t kOneRow = uint64_t{1} << 32;

// x log2 x for whole x, and 0 for 0. With x = 2^e m and s = (m - 1) / (m + 1), the logarithm is
// e + 2 atanh(s) / ln 2, and five terms of that series give a float's precision.
FloatVector TimesLogarithm(FloatVector x) {
  const auto bits = reinterpret_cast<IntVector>(x);
  const IntVector exponent = (bits - std::bit_cast<int32_t>(0.70710678F)) >> 23;
  const auto m = reinterpret_cast<FloatVector>(bits - exponent * (1 << 23));
  const FloatVector s = (m - 1) / (m + 1);
  const FloatVector t = s * s;
  const FloatVector series = 1 + t * (1 / 3.0F + t * (1 / 5.0F + t * (1 / 7.0F + t / 9)));
  return x * (ToFloats(exponent) + 2.88539008F * s * series);
}

// Lists `first` plus the index of each of 64 bytes whose top bit is set, all among the first
// `size`, and counts them. It may write 16 bytes more.
size_t ListTopBits(const uint8_t* bytes, size_t first, [[maybe_unused]] size_t size,
                   uint8_t* list) {
  uint64_t bits = TopBits(bytes);
  size_t count = 0;
#ifdef __AVX512F__
  IntVector indices = RunningSums(IntVector{} + 1) + (static_cast<int32_t>(first) - 1);
  for (size_t i = 0; i < size; i += kLanes, bits >>= kLanes, indices += int32_t{kLanes}) {
    const __m512i chosen = _mm512_maskz_compress_epi32(bits, reinterpret_cast<__m512i>(indices));
    Store(_mm512_maskz_cvtepi32_epi8(0xFFFF, chosen), list + count);
    count += std::popcount(bits & 0xFFFF);
  }
#else
  for (; bits != 0; bits &= bits - 1) list[count++] = first + std::countr_zero(bits);
#endif
  return count;
}

// Each kind of target below tallies rows by bin, then moves bins to the left side and scores it.

// `Vectors` hold the weights of all labels; 0 stands for any number of them.
template <Impurity Kind, size_t Vectors>
class LabelTally {
 public:
  LabelTally(const ImpureNode& node, BinTallies& tallies)
      : totals_(node.label_weights), bins_(tallies.label_weights), ordering_(node.ordering_label) {}

  void Add(uint8_t bin, WeightedRow row, size_t /*index*/) {
    bins_[bin * width() + LabelOf(row)] += static_cast<int32_t>(WeightOf(row));
  }
  double Sum(uint8_t bin) const { return bins_[bin * width() + ordering_]; }
  uint32_t Weight(size_t bin) const {
    IntVector sum{};
    for (size_t k = 0; k < width(); k += kLanes) sum += Load<IntVector>(bins_ + bin * width() + k);
    return Fold(sum, std::plus())[0];
  }
  void Clear(size_t bin) {
    for (size_t k = 0; k < width(); k += kLanes) Store(IntVector{}, bins_ + bin * width() + k);
  }
  void EmptyLeft() {
    held_ = {};
    if (Vectors == 0) Clear(kLeft);
  }

  float MoveLeft(uint8_t bin, uint32_t left_weight, uint32_t right_weight) {
    const auto left_total = static_cast<float>(left_weight);
    const auto right_total = static_cast<float>(right_weight);
    FloatVector sum{};
    for (size_t k = 0; k < width(); k += kLanes) {
      auto moved = Load<IntVector>(bins_ + bin * width() + k);
      if constexpr (Vectors == 0) {
        moved += Load<IntVector>(bins_ + kLeft * width() + k);
        Store(moved, bins_ + kLeft * width() + k);
      } else {
        moved = held_[k / kLanes] += moved;
      }
      const FloatVector left = ToFloats(moved);
      const FloatVector right = ToFloats(Load<IntVector>(&totals_[k]) - moved);
      if constexpr (Kind == Impurity::kGini) {
        sum += left * left * right_total + right * right * left_total;
      } else {
        sum += TimesLogarithm(left) + TimesLogarithm(right);
      }
    }
    if constexpr (Kind == Impurity::kGini) {
      return Fold(sum, std::plus())[0] / (left_total * right_total);
    }
    return Fold(sum - TimesLogarithm(FloatVector{left_total, right_total}), std::plus())[0];
  }

 private:
  static constexpr size_t kLeft = 256;  // The spare bin.
  size_t width() const { return Vectors == 0 ? totals_.size() : Vectors * kLanes; }

  std::span<const int32_t> totals_;
  int32_t* bins_;
  uint32_t ordering_;
  std::array<IntVector, Vectors> held_{};
};

class DeviationTally {
 public:
  DeviationTally(const ImpureNode& node, BinTallies& tallies)
      : rows_(node.deviations), bins_(tallies.deviations.data()) {}

  void Add(uint8_t bin, WeightedRow /*row*/, size_t index) { bins_[bin] += rows_[index]; }
  double Sum(uint8_t bin) const { return bins_[bin]; }
  void Clear(size_t bin) { bins_[bin] = 0; }
  void EmptyLeft() { left_ = 0; }

  double MoveLeft(uint8_t bin, double left_weight, double right_weight) {
    left_ += bins_[bin];
    return left_ * left_ * ((left_weight + right_weight) / (left_weight * right_weight));
  }

 private:
  const double* rows_;
  double* bins_;
  double left_ = 0;
};

// Improves `cut` if it can, with the bins taken in the order given, and says whether it did.
template <class Tally>
bool Scan(const ImpureNode& node, const BinTallies& tallies, const uint8_t* order, Tally& tally,
          ImpurityCut& cut) {
  tally.EmptyLeft();
  uint64_t left = 0;
  double best = cut.left_bins == 0 ? -INFINITY : cut.score;
  uint64_t best_place = 0;
  for (uint32_t i = 0; i + 1 < cut.bins; ++i) {
    left += tallies.rows_and_weights[order[i]];
    const auto weight = static_cast<uint32_t>(left);
    const size_t rows = left / kOneRow;
    const double score = tally.MoveLeft(order[i], weight, node.weight - weight);
    const bool allowed = std::min(rows, node.rows.size() - rows) >= node.least_rows;
    if (!allowed) continue;
    // Written without a branch, which the processor could not predict.
    const uint64_t better = -static_cast<uint64_t>(score > best);
    best_place ^= (best_place ^ ((i + 1) * kOneRow + weight)) & better;
    best = std::max(score, best);
  }
  if (best_place == 0) return false;
  cut.score = best;
  cut.left_bins = best_place / kOneRow;
  cut.left_weight = static_cast<uint32_t>(best_place);
  return true;
}

// Tallies the rows, and lists the bins that have some.
template <class Tally>
size_t Fill(const ImpureNode& node, const uint8_t* column, size_t bins, BinTallies& tallies,
            Tally& tally, uint8_t* order) {
  const std::span<const WeightedRow> rows = node.rows;
  size_t count = 0;
  if constexpr (requires { tally.Weight(0); }) {
    // Where rows need not be counted, and bins are fewer, weights are better summed by bin.
    if (node.least_rows == 1 && rows.size() > 2 * bins) {
      for (size_t i = 0; i < rows.size(); ++i) tally.Add(column[i], rows[i], i);
      for (size_t bin = 0; bin < bins; ++bin) {
        const uint32_t weight = tally.Weight(bin);
        tallies.rows_and_weights[bin] = kOneRow * (weight > 0) + weight;
        order[count] = bin;
        count += weight > 0;
      }
      return count;
    }
  }
  for (size_t i = 0; i < rows.size(); ++i) {
    const WeightedRow row = rows[i];
    const uint8_t bin = column[i];
    tallies.seen[bin] = 0xFF;
    tallies.rows_and_weights[bin] += kOneRow + WeightOf(row);
    tally.Add(bin, row, i);
  }
  for (size_t first = 0; first < bins; first += 64) {
    count +=
        ListTopBits(&tallies.seen[first], first, std::min<size_t>(bins - first, 64), order + count);
    std::fill_n(&tallies.seen[first], 64, 0);
  }
  return count;
}

template <class Tally>
[[gnu::flatten]] void Search(const ImpureNode& node, const uint8_t* column, size_t bins,
                             bool categories, BinTallies& tallies, ImpurityCut& cut) {
  Tally tally(node, tallies);
  uint8_t* order = cut.order.data();
  const size_t count = Fill(node, column, bins, tallies, tally, order);
  cut.bins = count;
  cut.left_bins = 0;

  if (categories) {
    std::array<double, 256> means;
    std::array<float, 256> keys;
    double largest = 1e-300;
    for (size_t i = 0; i < count; ++i) {
      means[i] = tally.Sum(order[i]) / static_cast<uint32_t>(tallies.rows_and_weights[order[i]]);
      largest = std::max(largest, std::abs(means[i]));
    }
    for (size_t i = 0; i < count; ++i) keys[i] = static_cast<float>(means[i] / largest);
    SortBins({order, count}, keys.data());
  }
  Scan(node, tallies, order, tally, cut);
  if (!categories && order[0] == kMissingBin) {
    order[count] = kMissingBin;
    if (Scan(node, tallies, order + 1, tally, cut)) std::copy_n(order + 1, count, order);
  }

  tally.EmptyLeft();
  for (size_t i = 0; i < count; ++i) {
    tallies.rows_and_weights[order[i]] = 0;
    tally.Clear(order[i]);
  }
}

}  // namespace

LabelSums SumLabels(std::span<const WeightedRow> rows, std::span<int32_t> weights) {
  if (weights.size() <= 2 * kLanes) {
    // In registers, because adding to one place in memory over and over is slow.
    const IntVector labels = RunningSums(IntVector{} + 1) - 1;
    std::array<IntVector, 2> sums{};
    for (const WeightedRow row : rows) {
      const auto label = static_cast<int32_t>(LabelOf(row));
      const auto weight = static_cast<int32_t>(WeightOf(row));
      sums[0] = labels == label ? sums[0] + weight : sums[0];
      sums[1] = labels + int32_t{kLanes} == label ? sums[1] + weight : sums[1];
    }
    Store(sums[0], weights.data());
    if (weights.size() > kLanes) Store(sums[1], &weights[kLanes]);
  } else {
    std::ranges::fill(weights, 0);
    for (const WeightedRow row : rows) weights[LabelOf(row)] += static_cast<int32_t>(WeightOf(row));
  }
  IntVector labels{};
  IntVector weight{};
  FloatVector squares{};
  for (size_t k = 0; k < weights.size(); k += kLanes) {
    const auto some = Load<IntVector>(&weights[k]);
    labels = some > 0 ? labels + 1 : labels;
    weight += some;
    squares += ToFloats(some) * ToFloats(some);
  }
  return {static_cast<uint32_t>(Fold(labels, std::plus())[0]),
          static_cast<uint32_t>(Fold(weight, std::plus())[0]), Fold(squares, std::plus())[0]};
}

[[gnu::flatten]] void GatherBins(std::span<const WeightedRow> rows,
                                 std::span<const uint8_t* const> columns, size_t step,
                                 uint8_t* bins) {
  const auto gather = [&]<size_t Count>(std::array<const uint8_t*, Count> some) {
    for (size_t i = 0; i < rows.size(); ++i) {
      const size_t at = RowOf(rows[i]) * step;
      for (size_t c = 0; c < Count; ++c) bins[c * rows.size() + i] = some[c][at];
    }
    bins += Count * rows.size();
    columns = columns.subspan(Count);
  };
  while (columns.size() >= 4) gather(std::array{columns[0], columns[1], columns[2], columns[3]});
  while (!columns.empty()) gather(std::array{columns[0]});
}

void BestImpurityCut(const ImpureNode& node, const uint8_t* column, size_t bins, bool categories,
                     BinTallies& tallies, ImpurityCut& cut) {
  constexpr size_t kVectors = kLabelGroup / kLanes;
  auto* search = Search<LabelTally<Impurity::kGini, 0>>;
  if (node.impurity == Impurity::kVariance) {
    search = Search<DeviationTally>;
  } else if (node.impurity == Impurity::kEntropy) {
    search = Search<LabelTally<Impurity::kEntropy, 0>>;
  } else if (node.label_weights.size() == kLabelGroup) {
    search = Search<LabelTally<Impurity::kGini, kVectors>>;
  } else if (node.label_weights.size() == 2 * kLabelGroup) {
    search = Search<LabelTally<Impurity::kGini, 2 * kVectors>>;
  }
  search(node, column, bins, categories, tallies, cut);
}

}  // namespace learnd::kernels
