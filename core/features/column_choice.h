#pragma once

#include <string>
#include <vector>

#include "core/model/model.h"

namespace learnd {

// Checks `data.use` against the table and the roles of `task`, and makes every other column an
// input, in the table's order. Undeclared columns are judged by their cells:
//   - strings that read as prose are text, and other strings are categories;
//   - strings that hardly ever repeat are identifiers, which are left out;
//   - whole numbers are identifiers or categories only under a name such as "id" or "user_id".
// Choices are appended to `notes`.
absl::StatusOr<Signature> ChooseColumns(const Dataset& data, const Task& task,
                                        std::vector<std::string>& notes, bool needs_inputs = true);

// `data`, in which a free column named after one of the task's roles has that role, unless another
// column has it.
Dataset WithNamedRoles(Dataset data, const Task& task);

// For a learner that reads only columns with roles: as ChooseColumns after WithNamedRoles, with no
// inputs.
absl::StatusOr<Signature> ChooseRoleColumns(const Dataset& data, const Task& task,
                                            std::vector<std::string>& notes);

}  // namespace learnd
