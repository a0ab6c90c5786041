#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "client/files/cells.h"
#include "client/files/table_reader.h"

// Decides how each column of a file is read.

namespace learnd::client {

struct ColumnPlan {
  std::string name;
  bool skipped = false;
  // Unset until the column has had a value.
  std::optional<ColumnType> type;
  size_t width = 0;  // Of a vector; 0 until known.
  bool from_model = false;
  bool is_target = false;
  // Words such as "NA" and "TRUE" are values as they stand.
  bool verbatim = false;
  // If not empty, the cells are dates to be rewritten, in one of these orders.
  std::vector<std::string> date_orders;
};
using ColumnPlans = std::vector<ColumnPlan>;

// A plan for each of a file's columns, from what `options` say of them.
absl::StatusOr<ColumnPlans> PlanColumns(const std::string& file, std::vector<std::string> names,
                                        const ReadOptions& options);

// The trimmed cells of one column in a file's first rows.
using Sample = std::vector<absl::string_view>;

// Completes `plans` from a sample for each, appending to `notes` what the user should know.
void GuessTypes(std::span<const Sample> samples, const CellRules& rules, ColumnPlans& plans,
                std::vector<std::string>& notes);

// Number, category or text; nothing if no cell has a value. A few stray words leave a column of
// numbers numeric, so that reading it fails instead of quietly learning categories.
std::optional<ColumnType> GuessType(const Sample& sample, const CellRules& rules);

}  // namespace learnd::client
