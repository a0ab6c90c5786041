#include "core/learners/trees/binning.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <numeric>

#include "core/math/parallel.h"
#include "core/math/random.h"

namespace learnd::trees {
namespace {

using kernels::kMostCuts;

constexpr size_t kMostSampledRows = 100'000;
constexpr double kInfinity = std::numeric_limits<double>::infinity();

// A radix sort, several times as fast as std::sort here. Bytes in which no values differ cost
// nothing.
void SortNumbers(std::vector<double>& values) {
  if (values.size() < 200) return std::sort(values.begin(), values.end());
  constexpr uint64_t kSign = uint64_t{1} << 63;
  std::vector<uint64_t> keys(values.size());
  uint64_t differing = 0;
  for (size_t i = 0; i < values.size(); ++i) {
    const auto bits = std::bit_cast<uint64_t>(values[i]);
    keys[i] = bits >= kSign ? -bits : bits + kSign;
    differing |= keys[i] ^ keys[0];
  }
  std::vector<uint64_t> sorted(keys.size());
  while (differing != 0) {
    const int shift = std::countr_zero(differing);
    differing &= ~(uint64_t{0xFF} << shift);
    std::array<uint32_t, 256> starts{};
    for (const uint64_t key : keys) ++starts[key >> shift & 0xFF];
    std::exclusive_scan(starts.begin(), starts.end(), starts.begin(), 0U);
    for (const uint64_t key : keys) sorted[starts[key >> shift & 0xFF]++] = key;
    keys.swap(sorted);
  }
  for (size_t i = 0; i < values.size(); ++i) {
    values[i] = std::bit_cast<double>(keys[i] >= kSign ? keys[i] - kSign : -keys[i]);
  }
}

// A number in [low, high), near the middle and with few digits, so that rules read well.
double Between(double low, double high) {
  const double middle = low / 2 + high / 2;
  const double digits = std::ceil(-std::log10((high - low) / 4));
  const double unit = std::pow(10, std::abs(digits));
  const double rounded =
      digits > 0 ? std::round(middle * unit) / unit : std::round(middle / unit) * unit;
  if (low <= rounded && rounded < high) return rounded;
  return low <= middle && middle < high ? middle : low;
}

// A value that would fill a bin gets one to itself, and the others share the rest evenly.
std::vector<double> ChooseCuts(std::span<const double> sorted, size_t most_bins) {
  std::vector<size_t> ends;  // Of each run of equal values.
  for (size_t i = 1; i <= sorted.size(); ++i) {
    if (i == sorted.size() || sorted[i] != sorted[i - 1]) ends.push_back(i);
  }
  const auto rows_of = [&](size_t run) { return ends[run] - (run == 0 ? 0 : ends[run - 1]); };
  const auto is_heavy = [&](size_t run) { return rows_of(run) * most_bins >= sorted.size(); };
  size_t light_rows = 0;
  size_t heavy_runs = 0;
  for (size_t run = 0; run < ends.size(); ++run) {
    heavy_runs += is_heavy(run) ? 1 : 0;
    light_rows += is_heavy(run) ? 0 : rows_of(run);
  }
  std::vector<double> cuts;
  size_t filling = 0;
  for (size_t run = 0; run + 1 < ends.size() && cuts.size() + 1 < most_bins; ++run) {
    const size_t bins_left = most_bins - cuts.size();
    const size_t light_bins = bins_left - std::min(heavy_runs, bins_left - 1);
    filling += is_heavy(run) ? 0 : rows_of(run);
    const bool full = is_heavy(run) || filling * light_bins >= light_rows ||
                      (is_heavy(run + 1) && 2 * filling * light_bins >= light_rows);
    if (!full && ends.size() - run > bins_left) continue;
    cuts.push_back(Between(sorted[ends[run] - 1], sorted[ends[run]]));
    light_rows -= std::exchange(filling, 0);
    heavy_runs -= is_heavy(run) ? 1 : 0;
  }
  return cuts;
}

// One row from each of kMostSampledRows equal stretches, or nothing if that would be all rows.
std::vector<uint32_t> ChooseSample(size_t rows) {
  std::vector<uint32_t> sample;
  Random random(0);
  for (size_t i = 0; rows > kMostSampledRows && i < kMostSampledRows; ++i) {
    const size_t begin = i * rows / kMostSampledRows;
    sample.push_back(begin + random.Below((i + 1) * rows / kMostSampledRows - begin));
  }
  return sample;
}

// The sampled values of a feature, and its extremes, so that a rare flag is not overlooked.
std::vector<double> Survey(const FeatureValues& values, size_t feature,
                           std::span<const uint32_t> sample, bool& has_missing) {
  std::vector<double> kept(sample.empty() ? values.rows() : sample.size());
  if (sample.empty()) values.Read(feature, 0, values.rows(), kept.data());
  std::array<double, 1024> block;
  double least = kInfinity;
  double most = -kInfinity;
  for (size_t begin = 0, next = 0; !sample.empty() && begin < values.rows();
       begin += block.size()) {
    const size_t end = std::min(begin + block.size(), values.rows());
    values.Read(feature, begin, end, block.data());
    for (; next < sample.size() && sample[next] < end; ++next)
      kept[next] = block[sample[next] - begin];
    for (const double value : std::span(block.data(), end - begin)) {
      if (value >= least && value <= most) [[likely]]
        continue;
      has_missing |= std::isnan(value);
      least = std::min(least, value);
      most = std::max(most, value);
    }
  }
  has_missing |= std::erase_if(kept, [](double value) { return std::isnan(value); }) > 0;
  if (least <= most) kept.insert(kept.end(), {least, most});
  return kept;
}

}  // namespace

void AddColumns(uint32_t feature, bool categories, std::span<const double> cuts,
                std::vector<BinColumn>& columns) {
  for (size_t first = 0; first < cuts.size(); first += kMostCuts) {
    const std::span<const double> own =
        cuts.subspan(first, std::min(kMostCuts, cuts.size() - first));
    columns.push_back({feature, categories, {own.begin(), own.end()}});
  }
}

void FillBins(std::span<const BinColumn> columns, const FeatureValues& values, size_t begin,
              size_t end, uint8_t* bins, size_t stride) {
  alignas(64) std::array<double, kernels::kSweepRows> block;
  for (size_t first = begin; first < end; first += block.size()) {
    const size_t count = std::min(block.size(), end - first);
    for (size_t c = 0; c < columns.size(); ++c) {
      const BinColumn& column = columns[c];
      if (c == 0 || column.feature != columns[c - 1].feature) {
        values.Read(column.feature, first, first + count, block.data());
      }
      kernels::FindBins(column.cuts, column.categories, block.data(), count,
                        bins + c * stride + first - begin);
    }
  }
}

size_t BinStride(size_t rows) {
  return (rows + kernels::kSweepRows - 1) / kernels::kSweepRows * kernels::kSweepRows + 64;
}

absl::StatusOr<BinnedRows> BinnedRows::Of(Features& features, const Table& table, size_t most_bins,
                                          const Interruption& interruption) {
  const size_t rows = table.rows();
  const FeatureValues values(features, table, 0, rows);
  const std::vector<uint32_t> sample = ChooseSample(rows);
  std::vector<std::vector<double>> cuts(features.size());
  ParallelFor(features.size(), [&](size_t feature) {
    if (interruption.Happened()) return;
    bool has_missing = false;
    std::vector<double> seen = Survey(values, feature, sample, has_missing);
    if (has_missing) features.NoteMissing(feature);
    if (features[feature].has_levels()) {
      cuts[feature].resize(std::min(features.levels(feature).size(), kMostLevels));
      std::iota(cuts[feature].begin(), cuts[feature].end(), 0);
      return;
    }
    SortNumbers(seen);
    cuts[feature] = ChooseCuts(seen, most_bins);
    if (cuts[feature].empty() && has_missing && !seen.empty()) cuts[feature] = {kInfinity};
  });
  BinnedRows binned;
  binned.rows_ = rows;
  for (size_t feature = 0; feature < features.size(); ++feature) {
    AddColumns(feature, features[feature].has_levels(), cuts[feature], binned.columns_);
  }

  const size_t stride = BinStride(rows);
  BufferWriter<uint8_t> bins(binned.columns_.size() * stride);
  constexpr size_t kBlockRows = 2048;
  ParallelFor((rows + kBlockRows - 1) / kBlockRows, [&](size_t block) {
    if (interruption.Happened()) return;
    const size_t begin = block * kBlockRows;
    FillBins(binned.columns_, values, begin, std::min(begin + kBlockRows, rows),
             bins.data() + begin, stride);
  });
  RETURN_IF_ERROR(interruption.status());
  for (size_t c = 0; c < binned.columns_.size(); ++c) {
    std::memset(bins.data() + c * stride + rows, 0, stride - rows);
  }
  binned.bins_ = std::move(bins).Finish();
  return binned;
}

Test BinnedRows::TestOf(uint32_t column, uint32_t rule, const kernels::BinSet* set) const {
  const auto& [feature, categories, cuts] = columns_[column];
  Test test{.feature = feature};
  if (categories) {
    test.missing_right = set->Has(kernels::kMissingBin);
    for (size_t i = 0; i < cuts.size(); ++i) {
      if (set->Has(i + 2)) test.levels.push_back(static_cast<uint32_t>(cuts[i]));
    }
    return test;
  }
  test.missing_right = kernels::IsAbove(rule, kernels::kMissingBin);
  const size_t cut = rule - kernels::AboveRule(1, test.missing_right);
  test.threshold = cut < cuts.size() ? cuts[cut] : kInfinity;
  return test;
}

RowPanels::RowPanels(const BinnedRows& rows) {
  const size_t columns = rows.columns().size();
  if (columns == 0) return;
  const size_t count = (columns + kernels::kPanelColumns - 1) / kernels::kPanelColumns;
  const size_t width = (columns + count - 1) / count;
  // So that no row lies across two cache lines.
  const size_t stride = std::bit_ceil(width);
  BufferWriter<uint8_t> bytes(count * rows.rows() * stride);
  for (size_t first = 0; first < columns; first += width) {
    panels_.push_back({bytes.data() + panels_.size() * rows.rows() * stride,
                       std::min(width, columns - first), stride});
  }
  constexpr size_t kBlockRows = 512;
  const size_t blocks = (rows.rows() + kBlockRows - 1) / kBlockRows;
  ParallelFor(size() * blocks, [&](size_t task) {
    const size_t panel = task / blocks;
    const size_t begin = task % blocks * kBlockRows;
    const size_t end = std::min(begin + kBlockRows, rows.rows());
    uint8_t* out = bytes.data() + panel * rows.rows() * stride;
    for (size_t c = 0; c < panels_[panel].columns; ++c) {
      const uint8_t* column = rows.bins().column(first_column(panel) + c);
      for (size_t row = begin, step = stride; row < end; ++row) out[row * step + c] = column[row];
    }
  });
  bytes_ = std::move(bytes).Finish();
}

}  // namespace learnd::trees
