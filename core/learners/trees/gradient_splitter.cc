#include "core/learners/trees/gradient_splitter.h"

#include <bit>
#include <cmath>
#include <cstring>
#include <numeric>

#include "core/math/loss.h"
#include "core/math/parallel.h"

namespace learnd::trees {
namespace {

using kernels::GradientOf;
using kernels::HessianOf;
using kernels::kHistogramStride;
using kernels::kMissingBin;

// Roughly in additions to a bin. Below this, waking another thread costs more than it saves.
constexpr size_t kWorkToShare = 30'000;
constexpr size_t kFewestShardRows = 4096;
// A leaf with less would take a wild step.
constexpr double kLeastHessian = 1e-3;
// A level with fewer rows in a node stays with the other rare ones.
constexpr double kLevelRows = 5;
// Levels are put in order as if each had this many more rows, with no gradient.
constexpr double kLevelSmoothing = 10;
// Choosing a side for each level gains about this many dispersions each from noise alone.
constexpr double kLevelHandicap = 0.5;

size_t PaddedBins(const BinColumn& column) {
  return (column.bins() + kernels::kBinGroup - 1) / kernels::kBinGroup * kernels::kBinGroup;
}

// The power of two that brings `sum` just under 2^30.
double ScaleFor(double sum) { return std::ldexp(1, 29 - std::max(std::ilogb(sum), -60)); }

double Score(kernels::GradientPair sum, kernels::Penalties penalties) {
  const double gradient = SoftThreshold<double>(GradientOf(sum), penalties.l1);
  return gradient * gradient / (HessianOf(sum) + double{penalties.l2});
}

size_t CountShards(size_t rows, size_t panels, size_t threads) {
  return panels >= 4 * threads ? 1 : std::clamp<size_t>(rows / kFewestShardRows, 1, threads);
}

}  // namespace

GradientSplitter::GradientSplitter(const BinnedRows& rows, const RowPanels& panels,
                                   GradientOptions options, size_t threads,
                                   const Interruption& interruption)
    : binned_(rows),
      panels_(panels),
      options_(options),
      interruption_(interruption),
      threads_(threads),
      shards_(CountShards(rows.rows(), panels.size(), threads)),
      shuffled_columns_(rows.columns().size()),
      pairs_(rows.rows()),
      rows_(rows.rows()),
      scratch_(rows.rows()) {
  for (const BinColumn& column : rows.columns()) total_bins_ += PaddedBins(column);
  for (size_t shard = 1; shard < shards_; ++shard) shard_histograms_.push_back(TakeHistograms());
}

GradientSplitter::Pair* GradientSplitter::TakeHistograms() {
  if (spare_histograms_.empty()) {
    return histograms_.emplace_back(binned_.columns().size() * kHistogramStride).data();
  }
  Pair* taken = spare_histograms_.back();
  spare_histograms_.pop_back();
  return taken;
}

void GradientSplitter::Release(uint32_t node) {
  if (Pair* own = std::exchange(nodes_[node].histograms, nullptr)) spare_histograms_.push_back(own);
}

void GradientSplitter::Reset(const float* gradients, const float* hessians,
                             kernels::GradientSizes sizes, const uint8_t* left_out, uint64_t seed) {
  for (size_t node = 0; node < nodes_.size(); ++node) Release(node);
  random_ = QuickRandom(seed);
  gradient_scale_ = ScaleFor(sizes.gradients);
  hessian_scale_ = ScaleFor(sizes.hessians);
  gain_unit_ = hessian_scale_ / (gradient_scale_ * gradient_scale_);
  std::iota(shuffled_columns_.begin(), shuffled_columns_.end(), 0);
  dispersion_ = sizes.hessians > 0 ? sizes.squares / sizes.hessians : 0;
  const uint32_t rounding_seed = random_.Bits();
  const uint32_t sampling_seed = random_.Bits();
  segments_.resize(shards_);
  ParallelFor(shards_, [&](size_t shard) {
    const size_t begin = shard * binned_.rows() / shards_;
    const size_t end = (shard + 1) * binned_.rows() / shards_;
    kernels::PackGradients(gradients, hessians, begin, end, static_cast<float>(gradient_scale_),
                           static_cast<float>(hessian_scale_), rounding_seed, pairs_.data());
    uint32_t* rows = rows_.data() + begin;
    Segment(0, shard) = {rows, kernels::SampleRows(begin, end, left_out, options_.row_fraction,
                                                   sampling_seed, rows)};
  });
  nodes_ = {Node()};
  for (size_t shard = 0; shard < shards_; ++shard) nodes_[0].rows += Segment(0, shard).size();
}

Cut GradientSplitter::SearchRoot() {
  if (panels_.size() == 0) return {};
  // The total is not known until a histogram is, so building and searching are two passes.
  Search& search = searches_[0];
  search.node = 0;
  search.wanted = false;
  BuildAndSearch(search, nullptr);
  for (size_t bin = 0; bin < PaddedBins(binned_.columns()[0]); ++bin) {
    nodes_[0].total += nodes_[0].histograms[bin];
  }
  Prepare(0, search);
  ForEach(panels_.size(), threads_ > 1 && total_bins_ > kWorkToShare,
          [&](size_t panel) { SearchPanel(panel, search); });
  return Conclude(search);
}

std::array<Cut, 2> GradientSplitter::Divide(uint32_t node, const Cut& cut, uint32_t left,
                                            bool search) {
  const Node parent = nodes_[node];
  nodes_.push_back({parent.left});
  nodes_.push_back({parent.total - parent.left});
  segments_.resize(nodes_.size() * shards_);
  if (search || options_.keeps_leaf_rows) {
    ForEach(shards_, 2 * parent.rows > kWorkToShare, [&](size_t shard) {
      const std::span<uint32_t> rows = Segment(node, shard);
      const size_t count =
          Partition(rows, scratch_.data() + (rows.data() - rows_.data()), binned_.bins(), cut);
      Segment(left, shard) = rows.first(count);
      Segment(left + 1, shard) = rows.subspan(count);
    });
    for (size_t shard = 0; shard < shards_; ++shard)
      nodes_[left].rows += Segment(left, shard).size();
    nodes_[left + 1].rows = parent.rows - nodes_[left].rows;
  }
  const size_t smaller = nodes_[left].rows <= nodes_[left + 1].rows ? 0 : 1;
  Search& small = searches_[smaller];
  Search& large = searches_[1 - smaller];
  if (search) {
    Prepare(left, searches_[0]);
    Prepare(left + 1, searches_[1]);
  }
  const bool slow = parent.rows * binned_.columns().size() > (1 << 24);
  if (!search || !large.wanted || (slow && interruption_.Happened())) {
    Release(node);
    return {};
  }
  nodes_[large.node].histograms = std::exchange(nodes_[node].histograms, nullptr);
  if (parent.histograms == nullptr) {
    BuildAndSearch(large, nullptr);
    BuildAndSearch(small, nullptr);
  } else {
    BuildAndSearch(small, &large);
  }
  return {Conclude(searches_[0]), Conclude(searches_[1])};
}

void GradientSplitter::Prepare(uint32_t node, Search& search) {
  const Node& own = nodes_[node];
  search.node = node;
  search.wanted = static_cast<double>(own.rows) >= 2 * options_.min_leaf_rows;
  if (!search.wanted) return;
  // Rows are not counted by bin, so a side's share of the Hessian stands for its share of them.
  search.hessian_of_row = HessianOf(own.total) / static_cast<double>(own.rows);
  const double least = std::max((options_.min_leaf_rows - 0.5) * search.hessian_of_row,
                                kLeastHessian * hessian_scale_);
  search.penalties = {static_cast<float>(std::min(options_.l1 * gradient_scale_, 1e15)),
                      static_cast<float>(std::min(options_.l2 * hessian_scale_, 1e15)),
                      static_cast<int32_t>(std::clamp<double>(least, 1, INT32_MAX))};
  search.best.assign(panels_.size(), {});
  search.score = Score(own.total, search.penalties);
  DrawColumns(search);
}

void GradientSplitter::DrawColumns(Search& search) {
  static_assert(kernels::kPanelColumns <= 32);
  const uint32_t columns = binned_.columns().size();
  search.luck.resize(columns);
  if (options_.column_fraction == 1 && options_.split_noise == 0) {
    search.tried.resize(panels_.size());
    for (size_t panel = 0; panel < panels_.size(); ++panel) {
      search.tried[panel] = ~0U >> (32 - panels_[panel].columns);
    }
    return;
  }
  search.tried.assign(panels_.size(), 0);
  const uint32_t width = panels_[0].columns;
  const auto wanted =
      static_cast<uint32_t>(std::max(1L, std::lround(options_.column_fraction * columns)));
  for (uint32_t i = 0; i < wanted; ++i) {
    // The whole part of a draw chooses a column, and its fraction gives the noise.
    const double draw = random_.Uniform() * (columns - i);
    const auto whole = static_cast<uint32_t>(draw);
    std::swap(shuffled_columns_[i], shuffled_columns_[i + whole]);
    const uint32_t column = shuffled_columns_[i];
    search.tried[column / width] |= 1U << column % width;
    search.luck[column] = static_cast<float>((draw - whole) * options_.split_noise * dispersion_);
  }
}

void GradientSplitter::Build(uint32_t node, size_t shard, size_t panel, Pair* histograms) {
  const size_t first = panels_.first_column(panel);
  for (size_t column = first; column < first + panels_[panel].columns; ++column) {
    std::fill_n(histograms + column * kHistogramStride, PaddedBins(binned_.columns()[column]), 0);
  }
  kernels::AddToHistograms(panels_[panel], Segment(node, shard), pairs_.data(),
                           histograms + first * kHistogramStride);
}

void GradientSplitter::BuildAndSearch(Search& built, Search* other) {
  Pair* const own = nodes_[built.node].histograms = TakeHistograms();
  const size_t cells = nodes_[built.node].rows * binned_.columns().size();
  // Each further shard has histograms of its own, to clear and to add up.
  const bool by_shard = shards_ > 1 && cells > kWorkToShare + 2 * shards_ * total_bins_;
  if (by_shard) {
    ParallelFor(shards_, [&](size_t shard) {
      for (size_t panel = 0; panel < panels_.size(); ++panel) {
        Build(built.node, shard, panel, shard == 0 ? own : shard_histograms_[shard - 1]);
      }
    });
  }
  const size_t work = 2 * total_bins_ + (by_shard ? 0 : cells);
  ForEach(panels_.size(), threads_ > 1 && work > kWorkToShare, [&](size_t panel) {
    const size_t first = panels_.first_column(panel);
    if (!by_shard) Build(built.node, 0, panel, own);
    for (size_t shard = 1; !by_shard && shard < shards_; ++shard) {
      kernels::AddToHistograms(panels_[panel], Segment(built.node, shard), pairs_.data(),
                               own + first * kHistogramStride);
    }
    for (size_t column = first; column < first + panels_[panel].columns; ++column) {
      const size_t at = column * kHistogramStride;
      const size_t bins = PaddedBins(binned_.columns()[column]);
      for (size_t shard = 1; by_shard && shard < shards_; ++shard) {
        kernels::AddBins(shard_histograms_[shard - 1] + at, bins, false, own + at);
      }
      if (other) kernels::AddBins(own + at, bins, true, nodes_[other->node].histograms + at);
    }
    SearchPanel(panel, built);
    if (other) SearchPanel(panel, *other);
  });
}

void GradientSplitter::SearchPanel(size_t panel, Search& search) const {
  if (!search.wanted) return;
  const size_t first = panels_.first_column(panel);
  for (uint32_t bits = search.tried[panel]; bits != 0; bits &= bits - 1) {
    const size_t column = first + std::countr_zero(bits);
    binned_.columns()[column].categories ? TryCategories(column, search, search.best[panel])
                                         : TryNumbers(column, search, search.best[panel]);
  }
}

bool GradientSplitter::Improves(const kernels::GradientCut& found, uint32_t column,
                                const Search& search, double handicap, Candidate& best) const {
  // The score found is a float, so the gain is worked out again unless it is clearly too small.
  const double most = (found.score * (1 + 1e-5) - search.score) * gain_unit_;
  if (most <= std::max(0.0, best.merit - search.luck[column]) + handicap) return false;
  const Pair right = nodes_[search.node].total - found.left;
  const double gain =
      (Score(found.left, search.penalties) + Score(right, search.penalties) - search.score) *
      gain_unit_;
  const double merit = gain - handicap + search.luck[column];
  if (gain <= std::max(2 * options_.min_gain, handicap) || merit <= best.merit) return false;
  best.merit = merit;
  best.left = found.left;
  best.cut.gain = gain - handicap;
  best.cut.column = column;
  best.cut.cover = {static_cast<float>(HessianOf(found.left) / hessian_scale_),
                    static_cast<float>(HessianOf(right) / hessian_scale_)};
  return true;
}

void GradientSplitter::TryNumbers(uint32_t column, const Search& search, Candidate& best) const {
  const Node& node = nodes_[search.node];
  const Pair* histogram = node.histograms + column * kHistogramStride;
  const size_t bins = PaddedBins(binned_.columns()[column]);
  const Pair missing = histogram[kMissingBin];
  kernels::GradientCut found =
      kernels::BestGradientCut(histogram, bins, 0, node.total, search.penalties);
  bool missing_right = HessianOf(node.total - found.left) > HessianOf(found.left);
  if (missing != 0) {
    const kernels::GradientCut without =
        kernels::BestGradientCut(histogram, bins, -missing, node.total, search.penalties);
    // Missing values alone are always put on the right.
    missing_right = without.score > found.score || found.left == missing;
    if (missing_right) found = without;
  }
  if (!Improves(found, column, search, 0, best)) return;
  uint32_t first_right = found.last_left + 1;
  while (first_right < bins && histogram[first_right] == 0) ++first_right;
  best.cut.SetThreshold(found.last_left, first_right < bins ? first_right : kMissingBin,
                        missing_right);
}

void GradientSplitter::TryCategories(uint32_t column, const Search& search, Candidate& best) const {
  const Node& node = nodes_[search.node];
  const Pair* histogram = node.histograms + column * kHistogramStride;
  const double least = (std::min(kLevelRows, options_.min_leaf_rows) - 0.5) * search.hessian_of_row;
  const auto smoothing = static_cast<float>(kLevelSmoothing * search.hessian_of_row);
  const auto mean = static_cast<float>(GradientOf(node.total)) / HessianOf(node.total);
  std::array<uint8_t, 257> order;
  size_t count = 0;
  Pair others = node.total;
  for (size_t bin = 0; bin < binned_.columns()[column].bins(); ++bin) {
    const bool common = (HessianOf(histogram[bin]) > least) & (bin != kernels::kOtherBin);
    order[count] = bin;
    count += common ? 1 : 0;
    others -= histogram[bin] * common;
  }
  if (others != 0) order[count++] = kernels::kOtherBin;
  if (count < 2) return;
  const auto sum_of = [&](uint8_t bin) {
    return bin == kernels::kOtherBin ? others : histogram[bin];
  };
  std::array<float, 256> keys;
  for (size_t i = 0; i < count; ++i) {
    const Pair sum = sum_of(order[i]);
    keys[i] = (GradientOf(sum) - mean * HessianOf(sum)) / (HessianOf(sum) + smoothing);
  }
  kernels::SortBins({order.data(), count}, keys.data());
  alignas(64) std::array<Pair, 256 + kernels::kBinGroup> sorted;
  for (size_t i = 0; i < count; ++i) sorted[i] = sum_of(order[i]);
  std::fill_n(&sorted[count], kernels::kBinGroup, 0);
  const kernels::GradientCut found =
      kernels::BestGradientCut(sorted.data(), count, 0, node.total, search.penalties);
  const double handicap = kLevelHandicap * static_cast<double>(count - 2) * dispersion_;
  if (!Improves(found, column, search, handicap, best)) return;
  if (best.cut.SetCategories({order.data(), count}, found.last_left + 1)) {
    best.left = node.total - best.left;
  }
}

Cut GradientSplitter::Conclude(const Search& search) {
  Cut cut;
  if (search.wanted) {
    const Candidate& best = *std::ranges::max_element(search.best, {}, &Candidate::merit);
    nodes_[search.node].left = best.left;
    cut = best.cut;
  }
  const size_t held = histograms_.size() - spare_histograms_.size();
  if (cut.gain == 0 || held * histograms_[0].size() * sizeof(Pair) > kMostHistogramBytes) {
    Release(search.node);
  }
  return cut;
}

double GradientSplitter::Step(uint32_t node) const {
  const Pair total = nodes_[node].total;
  return -SoftThreshold(GradientOf(total) / gradient_scale_, options_.l1) /
         std::max(HessianOf(total) / hessian_scale_ + options_.l2, kLeastHessian);
}

std::vector<uint32_t> GradientSplitter::RowsOf(uint32_t node) const {
  std::vector<uint32_t> rows;
  for (const std::span<uint32_t> own : std::span(segments_).subspan(node * shards_, shards_)) {
    rows.insert(rows.end(), own.begin(), own.end());
  }
  return rows;
}

}  // namespace learnd::trees
