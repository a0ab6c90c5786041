#pragma once

#include <span>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "client/files/column_plan.h"
#include "core/data/builders.h"

namespace learnd::client {

// Builds one column of a block of rows. Each row is set at most once, in order; the others are
// missing. If the plan has no type, the first value gives it one. Errors do not say where.
class ColumnReader {
 public:
  ColumnReader(ColumnPlan plan, const CellRules& rules, size_t most_rows);

  const ColumnPlan& plan() const { return plan_; }
  // Whether a value here completed the plan.
  bool settled() const { return settled_; }

  // If not null, a cell that is plainly a number may be stored here, by row, instead of by SetCell.
  double* plain_numbers() {
    return rules_have_numbers_ || numbers_.empty() ? nullptr : numbers_.data();
  }

  // `cell` must stay valid only for the call.
  absl::Status SetCell(size_t row, absl::string_view cell);
  absl::Status SetVector(size_t row, std::span<const double> values);
  absl::Status SetList(size_t row, std::span<const absl::string_view> items);
  absl::Status SetSparse(size_t row, std::span<const uint32_t> indices,
                         std::span<const float> values);

  // The first `rows` rows.
  Column Finish(size_t rows) &&;

 private:
  void Allocate();
  // Gives the plan `type` if it has none, and fails if it has another.
  absl::Status Expect(ColumnType type);
  absl::Status NotANumber(absl::string_view cell) const;
  // A trimmed cell as it is sent: empty if missing.
  absl::StatusOr<std::string> ReadWord(absl::string_view cell) const;
  absl::StatusOr<int32_t> Encode(absl::string_view cell);

  ColumnPlan plan_;
  const CellRules& rules_;
  size_t most_rows_;
  bool rules_have_numbers_;
  bool settled_ = false;

  std::vector<double> numbers_;     // Number.
  std::vector<double> elements_;    // Vector.
  std::vector<std::string> texts_;  // Text, bytes.
  std::vector<int32_t> codes_;      // Category, and the items of a list.
  Dictionary dictionary_;
  absl::flat_hash_map<std::string, int32_t> code_of_cell_;
  std::vector<uint64_t> offsets_ = {0};  // Sparse, list.
  std::vector<uint32_t> indices_;
  std::vector<float> values_;
};

}  // namespace learnd::client
