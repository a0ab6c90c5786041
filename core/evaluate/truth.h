#pragma once

#include <vector>

#include "core/data/dataset.h"

// Reading the two sides of Scorer::Add.

namespace learnd {

// The column that has `role` in `truth`, converted to `type`.
absl::StatusOr<Column> RoleColumn(const Dataset& truth, const std::string& role, ColumnType type);

// The weight of each row, or nothing if `truth` has no weights. Each is finite and not negative.
absl::StatusOr<std::vector<double>> RowWeights(const Dataset& truth);

// The output `name` of a model, which must have `type` and a cell for each row of `truth`.
absl::StatusOr<const Column*> OutputColumn(const Table& predictions, absl::string_view name,
                                           ColumnType type, const Dataset& truth);

// The error of a scorer that was given nothing to score.
absl::Status NothingToScoreError();

}  // namespace learnd
