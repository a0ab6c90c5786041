#pragma once

#include <span>

#include "core/data/table.h"

namespace learnd {

// The rows of all `parts` in order. Columns are matched by name and take their type from the
// first part in which they have a value; Convert's rules apply to the others.
absl::StatusOr<Table> Concatenate(std::span<const Table> parts);

// As above for one column, whose name is for errors.
absl::StatusOr<Column> ConcatenateColumns(const std::string& name, std::vector<Column> parts);

}  // namespace learnd
