#include "core/evaluate/truth.h"

#include <cmath>

#include "core/data/convert.h"
#include "core/data/status.h"

namespace learnd {

absl::StatusOr<Column> RoleColumn(const Dataset& truth, const std::string& role, ColumnType type) {
  const auto named = truth.use.roles.find(role);
  if (named == truth.use.roles.end()) return Invalid("scoring needs a ", role, " column");
  const Column* column = truth.table.Find(named->second);
  if (column == nullptr) return AbsentColumnError(truth.table, named->second);
  return Convert(*column, {named->second, type});
}

absl::StatusOr<std::vector<double>> RowWeights(const Dataset& truth) {
  std::vector<double> weights;
  if (!truth.use.roles.contains(kWeightRole)) return weights;
  ASSIGN_OR_RETURN(const Column column, RoleColumn(truth, kWeightRole, ColumnType::kNumber));
  weights.resize(column.rows());
  column.CopyNumbers(0, column.rows(), weights.data(), 1);
  for (const double weight : weights) {
    if (!std::isfinite(weight) || weight < 0) {
      return Invalid("column ", Quoted(truth.use.roles.at(kWeightRole)), " has ",
                     std::isnan(weight) ? "an empty cell" : FormatNumber(weight),
                     "; a weight must be a finite number, 0 or more");
    }
  }
  return weights;
}

absl::StatusOr<const Column*> OutputColumn(const Table& predictions, absl::string_view name,
                                           ColumnType type, const Dataset& truth) {
  const Column* column = predictions.Find(name);
  if (column == nullptr || column->type() != type || column->rows() != truth.table.rows()) {
    return absl::InternalError(
        absl::StrCat("the model gave no ", TypeName(type), " ", Quoted(name), " for each row"));
  }
  return column;
}

absl::Status NothingToScoreError() {
  return Invalid("there is nothing to score: no row has a target and a weight above 0");
}

}  // namespace learnd
