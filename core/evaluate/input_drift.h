#pragma once

#include <array>
#include <string>
#include <vector>

#include "core/data/table.h"

namespace learnd {

// Watches a sample of a model's input rows for changes in each column's distribution, and counts
// missing cells. Values go into a few bins: numbers by the quantiles of the first ones, categories
// by a hash, and text, lists and sparse vectors by their length. A G-test compares the latest
// counts with all the earlier ones, for a short window and a long one.
class InputDrift {
 public:
  explicit InputDrift(const Schema& inputs);

  // Returns the columns that were found to have changed. Each then starts afresh. A column that
  // `rows` lacks is passed over.
  std::vector<std::string> Add(const Table& rows, std::span<const uint32_t> sample);

  size_t cells_per_row() const { return cells_per_row_; }
  // For each column, over about the latest thousand sampled rows.
  std::vector<std::pair<std::string, double>> MissingRates() const;

 private:
  static constexpr size_t kBins = 8;
  using Counts = std::array<double, kBins + 1>;  // The last is of missing cells.

  class Series {
   public:
    explicit Series(bool binned) : binned_(binned) {}
    // NaN is missing. If `binned`, each value is its own bin. True if a change was found.
    bool Add(std::span<const double> values);

   private:
    static constexpr size_t kWindowBlocks = 4;

    void ChooseEdges();
    size_t Bin(double value) const;
    bool EndBlock();

    bool binned_;
    bool started_ = false;
    std::vector<double> first_;
    std::array<double, kBins - 1> edges_{};
    std::array<std::array<uint8_t, kBins + 1>, kWindowBlocks> window_{};
    size_t blocks_ = 0;
    size_t filled_ = 0;
    Counts recent_{};  // What has left the window since the long test was last made.
    Counts earlier_{};
  };

  struct Input {
    Field field;
    size_t index = 0;  // Where the column last was in a table.
    std::vector<Series> series;
    double cells = 0;
    double missing = 0;
  };

  void Read(const Column& column, const Field& field, size_t element,
            std::span<const uint32_t> sample);

  std::vector<Input> inputs_;
  size_t cells_per_row_ = 0;
  std::vector<double> values_;
};

}  // namespace learnd
