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

// A node of up to `Rows` rows, with a column in each lane. Cut i sends left the rows whose bin is
// at most that of row i.
template <size_t Rows>
class FewRows {
 public:
  template <class Vector>
  using ByCut = std::array<Vector, Rows>;

  FewRows(const ImpureNode& node, std::span<const uint8_t* const> columns, size_t step)
      : node_(node) {
    // Spare rows repeat the last cut.
    std::array<size_t, Rows> places;
    for (size_t i = 0; i < Rows; ++i) places[i] = RowOf(node.rows[std::min(i, size() - 1)]) * step;
    alignas(64) std::array<std::array<int32_t, kLanes>, Rows> bins{};
    for (size_t c = 0; c < columns.size(); ++c) {
#pragma GCC unroll 16
      for (size_t i = 0; i < Rows; ++i) bins[i][c] = columns[c][places[i]];
    }
    for (size_t i = 0; i < Rows; ++i) bins_[i] = Load<IntVector>(bins[i].data());
  }

  // Sets kLanes of `cuts`, from `first` on.
  void Search(size_t first, FewRowCuts& cuts) const {
    ByCut<IntVector> weights{};
    ByCut<FloatVector> scores;
    cuts.unit = 1;
    if (node_.impurity == Impurity::kVariance) {
      cuts.unit = ScoreAmounts(weights, scores);
    } else if (node_.impurity == Impurity::kGini) {
      ScoreLabels<Impurity::kGini>(weights, scores);
    } else {
      ScoreLabels<Impurity::kEntropy>(weights, scores);
    }
    if (node_.least_rows > 1) ForbidSmallSides(scores);
    FloatVector best = FloatVector{} - INFINITY;
    IntVector weight{};
    IntVector last_left{};
    IntVector lowest = bins_[0];
    for (size_t i = 0; i < Rows; ++i) {
      const auto better = (weights[i] < static_cast<int32_t>(node_.weight)) & (scores[i] > best);
      best = better ? scores[i] : best;
      weight = better ? weights[i] : weight;
      last_left = better ? bins_[i] : last_left;
      lowest = bins_[i] < lowest ? bins_[i] : lowest;
    }
    IntVector first_right = IntVector{} + 255;
    for (const IntVector& bin : bins_)
      first_right = (bin > last_left) & (bin < first_right) ? bin : first_right;
    Store(best, &cuts.scores[first]);
    Store(weight, &cuts.left_weights[first]);
    Store(last_left, &cuts.last_left_bins[first]);
    Store(first_right, &cuts.first_right_bins[first]);
    Store(lowest, &cuts.lowest_bins[first]);
  }

 private:
  size_t size() const { return node_.rows.size(); }
  uint32_t all() const { return (1U << size()) - 1; }
  int32_t Weight(size_t row) const { return static_cast<int32_t>(WeightOf(node_.rows[row])); }

  // The sum of value(row) on the left, over the rows whose bits are in `chosen`.
  template <class Vector, class Value>
  ByCut<Vector> LeftSums(uint32_t chosen, const Value& value) const {
    ByCut<Vector> sums{};
    for (; chosen != 0; chosen &= chosen - 1) {
      const size_t row = std::countr_zero(chosen);
      const auto own = value(row);
#pragma GCC unroll 16
      for (size_t i = 0; i < Rows; ++i) sums[i] = bins_[row] <= bins_[i] ? sums[i] + own : sums[i];
    }
    return sums;
  }

  // Returns the unit of the scores.
  double ScoreAmounts(ByCut<IntVector>& weights, ByCut<FloatVector>& scores) const {
    double largest = 1e-300;
    for (size_t row = 0; row < size(); ++row)
      largest = std::max(largest, std::abs(node_.deviations[row]));
    const double scale = 1 / largest;
    weights = LeftSums<IntVector>(all(), [&](size_t row) { return Weight(row); });
    scores = LeftSums<FloatVector>(
        all(), [&](size_t row) { return static_cast<float>(node_.deviations[row] * scale); });
    for (size_t i = 0; i < Rows; ++i) {
      const FloatVector right = ToFloats(static_cast<int32_t>(node_.weight) - weights[i]);
      scores[i] *= scores[i] / (ToFloats(weights[i]) * right);
    }
    return largest * largest * node_.weight;
  }

  template <Impurity Kind>
  void ScoreLabels(ByCut<IntVector>& weights, ByCut<FloatVector>& scores) const {
    const auto term = [](IntVector weight) {
      return Kind == Impurity::kGini ? ToFloats(weight) * ToFloats(weight)
                                     : TimesLogarithm(ToFloats(weight));
    };
    ByCut<FloatVector> lefts{};
    ByCut<FloatVector> rights{};
    for (uint32_t rest = all(); rest != 0;) {
      const uint32_t label = LabelOf(node_.rows[std::countr_zero(rest)]);
      uint32_t alike = 0;
      for (size_t i = 0; i < Rows; ++i) {
        alike |= static_cast<uint32_t>(LabelOf(node_.rows[std::min(i, size() - 1)]) == label) << i;
      }
      const auto own = LeftSums<IntVector>(alike & rest, [&](size_t row) { return Weight(row); });
      rest &= ~alike;
#pragma GCC unroll 16
      for (size_t i = 0; i < Rows; ++i) {
        weights[i] += own[i];
        lefts[i] += term(own[i]);
        rights[i] += term(node_.label_weights[label] - own[i]);
      }
    }
    for (size_t i = 0; i < Rows; ++i) {
      const IntVector other = static_cast<int32_t>(node_.weight) - weights[i];
      const FloatVector left = ToFloats(weights[i]);
      const FloatVector right = ToFloats(other);
      scores[i] = Kind == Impurity::kGini
                      ? (lefts[i] * right + rights[i] * left) / (left * right)
                      : (lefts[i] - term(weights[i])) + (rights[i] - term(other));
    }
  }

  void ForbidSmallSides(ByCut<FloatVector>& scores) const {
    const auto counts = LeftSums<IntVector>(all(), [](size_t /*row*/) { return 1; });
    const auto least = static_cast<int32_t>(node_.least_rows);
    for (size_t i = 0; i < Rows; ++i) {
      const auto allowed =
          (counts[i] >= least) & (counts[i] <= static_cast<int32_t>(size()) - least);
      scores[i] = allowed ? scores[i] : -INFINITY;
    }
  }

  const ImpureNode& node_;
  ByCut<IntVector> bins_;
};

}  // namespace

[[gnu::flatten]] void BestCutsOfFewRows(const ImpureNode& node,
                                        std::span<const uint8_t* const> columns, size_t step,
                                        FewRowCuts& cuts) {
  for (size_t first = 0; first < columns.size(); first += kLanes) {
    const auto some = columns.subspan(first, std::min(kLanes, columns.size() - first));
    if (node.rows.size() <= kFewRows / 4) {
      FewRows<kFewRows / 4>(node, some, step).Search(first, cuts);
    } else if (node.rows.size() <= kFewRows / 2) {
      FewRows<kFewRows / 2>(node, some, step).Search(first, cuts);
    } else {
      FewRows<kFewRows>(node, some, step).Search(first, cuts);
    }
  }
}

LabelSums SumLabels(std::span<const WeightedRow> rows, std::span<int32_t> weights) {
  const auto label_of = [](WeightedRow row) { return static_cast<int32_t>(LabelOf(row)); };
  const auto weight_of = [](WeightedRow row) { return static_cast<int32_t>(WeightOf(row)); };
  if (weights.size() > 2 * kLabelGroup) {
    std::ranges::fill(weights, 0);
    for (const WeightedRow row : rows) weights[label_of(row)] += weight_of(row);
  } else if (rows.size() > 32 || weights.size() > kLanes) {
    // In several parts, because adding to one place in memory over and over is slow.
    alignas(64) std::array<std::array<int32_t, 2 * kLabelGroup>, 4> parts;
    for (auto& part : parts) {
      for (size_t k = 0; k < part.size(); k += kLanes) Store(IntVector{}, &part[k]);
    }
    size_t i = 0;
    for (; i + parts.size() <= rows.size(); i += parts.size()) {
      for (size_t p = 0; p < parts.size(); ++p)
        parts[p][label_of(rows[i + p])] += weight_of(rows[i + p]);
    }
    for (; i < rows.size(); ++i) parts[i % parts.size()][label_of(rows[i])] += weight_of(rows[i]);
    for (size_t k = 0; k < weights.size(); k += kLanes) {
      IntVector sum{};
      for (const auto& part : parts) sum += Load<IntVector>(&part[k]);
      Store(sum, &weights[k]);
    }
  } else {
    const IntVector labels = RunningSums(IntVector{} + 1) - 1;
    IntVector sums{};
    for (const WeightedRow row : rows)
      sums = labels == label_of(row) ? sums + weight_of(row) : sums;
    Store(sums, weights.data());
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
