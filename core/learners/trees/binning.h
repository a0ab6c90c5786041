#pragma once

#include <vector>

#include "core/learners/trees/ensemble.h"
#include "core/math/interruption.h"
#include "core/math/kernels/tree_gradients.h"

// Reduces each value to a byte, for training and for scoring alike.

namespace learnd::trees {

// In training, rarer levels of a category are not told apart.
inline constexpr size_t kMostLevels = 32 * kernels::kMostCuts;

// One byte for each row, from one feature. A feature with more cuts than a byte can tell apart has
// several columns.
struct BinColumn {
  uint32_t feature = 0;
  bool categories = false;  // Whether the cuts are levels to match, and not thresholds.
  std::vector<double> cuts;

  size_t bins() const { return cuts.size() + 2; }
};

// Appends as many columns as `cuts`, which rise, need.
void AddColumns(uint32_t feature, bool categories, std::span<const double> cuts,
                std::vector<BinColumn>& columns);

// Writes the bins of rows [begin, end), each column `stride` bytes after the one before.
void FillBins(std::span<const BinColumn> columns, const FeatureValues& values, size_t begin,
              size_t end, uint8_t* bins, size_t stride);

// A stride with room for sweeping `rows`, at which columns do not compete for sets of the cache.
size_t BinStride(size_t rows);

// The training rows. Features that cannot be split have no column.
class BinnedRows {
 public:
  // Numbers get up to `most_bins` bins of about equally many rows. Notes in `features` which have
  // missing values.
  static absl::StatusOr<BinnedRows> Of(Features& features, const Table& table, size_t most_bins,
                                       const Interruption& interruption);

  size_t rows() const { return rows_; }
  const std::vector<BinColumn>& columns() const { return columns_; }
  kernels::BinColumns bins() const { return {bins_.data(), BinStride(rows_)}; }

  // The test on values that does what `rule`, with `set` for categories, does on a column's bins.
  Test TestOf(uint32_t column, uint32_t rule, const kernels::BinSet* set) const;

 private:
  size_t rows_ = 0;
  std::vector<BinColumn> columns_;
  Buffer<uint8_t> bins_;
};

// A second copy of the bins, in which those of a row lie together, in panels of a few columns.
class RowPanels {
 public:
  explicit RowPanels(const BinnedRows& rows);

  size_t size() const { return panels_.size(); }
  const kernels::Panel& operator[](size_t index) const { return panels_[index]; }
  size_t first_column(size_t index) const { return index * panels_[0].columns; }
  // The bin of a row is at the result plus the row times a panel's stride.
  const uint8_t* column(uint32_t index) const {
    const auto width = static_cast<uint32_t>(panels_[0].columns);
    return panels_[index / width].bins + index % width;
  }

 private:
  Buffer<uint8_t> bytes_;
  std::vector<kernels::Panel> panels_;
};

}  // namespace learnd::trees
