#pragma once

#include <string>

#include "core/data/dataset.h"

// Tables as their serialised messages, for storing, without the generated headers.

namespace learnd {

// Equal cells give equal bytes.
std::string SerializeTable(const Table& table);
// The table owns its cells. Bad bytes are a DATA_LOSS error.
absl::StatusOr<Table> ParseTable(absl::string_view bytes);

std::string SerializeColumnUse(const ColumnUse& use);
absl::StatusOr<ColumnUse> ParseColumnUse(absl::string_view bytes);

}  // namespace learnd
