#pragma once

#include "core/model/catalog.h"

namespace learnd {

// Roles, both optional: target, and sequence (core/data/groups.h). Outputs: "prediction", the state
// of each item, which for lists is a list; and "log_likelihood" of the row, given the earlier rows
// of its sequence.
const Task& SequenceTask();

CatalogEntry HmmEntry();

}  // namespace learnd
