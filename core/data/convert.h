#pragma once

#include <optional>
#include <span>
#include <string>

#include "core/data/table.h"

namespace learnd {

// The shortest text that reads back as `value`; whole numbers below 1e15 have no exponent.
std::string FormatNumber(double value);
// The number that is all of `text`, with an optional plus sign.
std::optional<double> ParseNumber(absl::string_view text);

// `column` as the type of `field`. Numbers, categories and text convert among themselves, and
// a column of missing cells converts to anything. An error names the column, and the row if any.
absl::StatusOr<Column> Convert(const Column& column, const Field& field);

// A table whose column i is the column of `table` named by fields[i], converted. Further columns
// may follow. An absent column is an error that names it and what the data has instead.
absl::StatusOr<Table> Bind(const Table& table, std::span<const Field> fields);

// The error for a column `name` that `table` lacks.
absl::Status AbsentColumnError(const Table& table, absl::string_view name);

}  // namespace learnd
