#pragma once

#include <span>
#include <vector>

#include "core/data/groups.h"

namespace learnd {

// Sequences or baskets in either of their forms, as one run of items.
struct GroupedRows {
  // Reads `fields`, of which there is at least one. They are lists, or else scalars that `rows` may
  // still have as lists. The lists of a row must be of one length, or empty.
  static absl::StatusOr<GroupedRows> Read(const Table& rows, std::span<const Field> fields,
                                          const std::string& group_column);

  size_t size() const { return offsets.size() - 1; }

  std::vector<uint64_t> offsets;  // Group g has the items from offsets[g] up to offsets[g + 1].
  std::vector<Column> items;      // For each field.
  bool lists = false;             // Whether a row was a group, rather than an item.
};

}  // namespace learnd
