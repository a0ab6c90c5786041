#include "core/learners/online/row_updates.h"

#include <algorithm>
#include <cmath>

#include "core/data/convert.h"
#include "core/learners/online/feature_layout.h"

namespace learnd {

absl::StatusOr<Table> ExtractRoles(const Table& rows, const Signature& signature,
                                   std::span<const Field> roles, std::vector<NamedColumn> columns) {
  for (const Field& role : roles) {
    Column cells = Column::Missing(role.type, rows.rows());
    if (const auto field = signature.roles.find(role.name); field != signature.roles.end()) {
      const std::string& name = field->second.name;
      if (const Column* given = rows.Find(name)) {
        ASSIGN_OR_RETURN(cells, Convert(*given, {name, role.type}));
      } else if (std::ranges::find(signature.task->roles, role.name, &Task::Role::name)->required) {
        return AbsentColumnError(rows, name);
      }
    }
    columns.emplace_back(role.name, std::move(cells));
  }
  return Table(std::move(columns));
}

absl::StatusOr<Table> RolesOf(const Table& features, std::span<const Field> roles, size_t before) {
  if (features.columns().size() != before + roles.size()) return NotExtractedError();
  const std::span<const NamedColumn> own = features.columns().subspan(before);
  for (size_t i = 0; i < roles.size(); ++i) {
    if (own[i].name != roles[i].name || own[i].column.type() != roles[i].type) {
      return NotExtractedError();
    }
  }
  return before == 0 ? features : Table({own.begin(), own.end()});
}

UpdateResult LearnEachRow(size_t rows, const Table& roles,
                          absl::FunctionRef<absl::Status(size_t)> learn) {
  UpdateResult result;
  std::vector<uint32_t> learned;
  for (size_t row = 0; row < rows; ++row) {
    if (const absl::Status status = learn(row); status.ok()) {
      learned.push_back(row);
    } else {
      result.refused.push_back({row, std::string(status.message())});
    }
  }
  result.truth.table = result.refused.empty() ? roles : roles.Select(learned);
  for (const NamedColumn& named : roles.columns()) result.truth.use.roles[named.name] = named.name;
  return result;
}

void RetypeRoles(std::span<const Field> roles, Signature& signature) {
  for (const Field& role : roles) {
    const auto field = signature.roles.find(role.name);
    if (field != signature.roles.end()) field->second = {field->second.name, role.type};
  }
}

absl::Status CheckAmount(absl::string_view what, double value) {
  if (std::abs(value) <= 1e30) return absl::OkStatus();
  return Invalid("the ", what, std::isnan(value) ? " is missing" : " is infinite or beyond 1e30");
}

}  // namespace learnd
