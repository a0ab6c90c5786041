#pragma once

#include <span>

#include "absl/functional/function_ref.h"
#include "core/model/model.h"

// The parts of Extract and Update for a model that learns from columns with roles. In `roles`, a
// field's name is its role.

namespace learnd {

// Appends to `columns` the column of each role, named after the role. That of an optional role
// which the rows lack has only missing cells.
absl::StatusOr<Table> ExtractRoles(const Table& rows, const Signature& signature,
                                   std::span<const Field> roles,
                                   std::vector<NamedColumn> columns = {});

// What ExtractRoles appended to `before` other columns, or an error if it did not make `features`.
absl::StatusOr<Table> RolesOf(const Table& features, std::span<const Field> roles,
                              size_t before = 0);

// Calls `learn` with each of `rows` rows, taking an error as a refusal. The caller adds the
// predictions.
UpdateResult LearnEachRow(size_t rows, const Table& roles,
                          absl::FunctionRef<absl::Status(size_t)> learn);

// Gives the fields of `signature.roles` the types that `roles` have.
void RetypeRoles(std::span<const Field> roles, Signature& signature);

// Fails unless `value`, which is `what`, is a number of at most 1e30 in size.
absl::Status CheckAmount(absl::string_view what, double value);

}  // namespace learnd
