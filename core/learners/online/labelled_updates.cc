#include "core/learners/online/labelled_updates.h"

#include "core/data/convert.h"
#include "core/evaluate/tasks.h"

namespace learnd {
namespace {

absl::StatusOr<Column> ReadRole(const Table& rows, const std::string& name, ColumnType type) {
  const Column* column = rows.Find(name);
  if (column == nullptr) return AbsentColumnError(rows, name);
  return Convert(*column, {name, type});
}

ColumnType TargetType(const Signature& signature) {
  return signature.task == &ClassificationTask() ? ColumnType::kCategory : ColumnType::kNumber;
}

}  // namespace

LabelSet::Policy ChooseLabelPolicy(size_t tasks, const Parameters& parameters,
                                   const Signature& signature, const ColumnUse& use) {
  const Field& target = signature.roles.at(kTargetRole);
  if (!parameters.List("labels").empty()) return LabelSet::Policy::kClosed;
  const auto declared = use.types.find(target.name);
  const bool said_to_be_labels =
      declared != use.types.end() && declared->second != ColumnType::kNumber;
  const bool guessed = tasks > 1 && parameters.IsAuto("task") &&
                       target.type == ColumnType::kNumber && !said_to_be_labels;
  return guessed ? LabelSet::Policy::kGuessed : LabelSet::Policy::kOpen;
}

absl::Status ExtractRoles(const Table& rows, const Signature& signature,
                          std::vector<NamedColumn>& columns) {
  ASSIGN_OR_RETURN(Column targets,
                   ReadRole(rows, signature.roles.at(kTargetRole).name, TargetType(signature)));
  columns.emplace_back(kTargetRole, std::move(targets));
  if (signature.roles.contains(kWeightRole)) {
    ASSIGN_OR_RETURN(Column weights,
                     ReadRole(rows, signature.roles.at(kWeightRole).name, ColumnType::kNumber));
    columns.emplace_back(kWeightRole, std::move(weights));
  }
  return absl::OkStatus();
}

std::optional<RoleColumns> FindRoles(const Table& table, size_t first, const Signature& signature) {
  const bool weighted = signature.roles.contains(kWeightRole);
  if (table.columns().size() != first + (weighted ? 2 : 1)) return std::nullopt;
  const RoleColumns roles = {&table.column(first), weighted ? &table.column(first + 1) : nullptr};
  if (roles.targets->type() != TargetType(signature) ||
      (weighted && roles.weights->type() != ColumnType::kNumber)) {
    return std::nullopt;
  }
  return roles;
}

Column Learned(const Column& column, const std::vector<RefusedRow>& refused) {
  if (refused.empty()) return column;
  std::vector<uint32_t> kept;
  auto next = refused.begin();
  for (uint32_t row = 0; row < column.rows(); ++row) {
    if (next != refused.end() && next->row == row) {
      ++next;
    } else {
      kept.push_back(row);
    }
  }
  return kept.empty() ? column.Slice(0, 0) : column.Select(std::move(kept));
}

Dataset Truth(Column targets, const Column* weights, const std::vector<RefusedRow>& refused) {
  Dataset truth;
  std::vector<NamedColumn> columns;
  columns.emplace_back(kTargetRole, std::move(targets));
  if (weights != nullptr) columns.emplace_back(kWeightRole, Learned(*weights, refused));
  for (const NamedColumn& named : columns) truth.use.roles.emplace(named.name, named.name);
  truth.table = Table(std::move(columns));
  return truth;
}

}  // namespace learnd
