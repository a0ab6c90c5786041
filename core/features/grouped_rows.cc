#include "core/features/grouped_rows.h"

#include <algorithm>

#include "core/data/concatenate.h"
#include "core/data/convert.h"
#include "core/data/status.h"

namespace learnd {
namespace {

// `items`, cut at `own`, with missing cells for each list that is empty but should not be.
absl::StatusOr<Column> Pad(const Column& items, const std::string& name,
                           std::span<const uint64_t> own, std::span<const uint64_t> wanted) {
  std::vector<uint32_t> chosen;
  for (size_t row = 0; row + 1 < own.size(); ++row) {
    const size_t have = own[row + 1] - own[row];
    const size_t want = wanted[row + 1] - wanted[row];
    if (have != 0 && have != want) {
      return Invalid("row ", row + 1, ", column ", Quoted(name), ": the list has ", have,
                     " items, and another of the row has ", want);
    }
    for (size_t i = 0; i < want; ++i) chosen.push_back(have == 0 ? items.rows() : own[row] + i);
  }
  ASSIGN_OR_RETURN(const Column padded,
                   ConcatenateColumns(name, {items, Column::Missing(items.type(), 1)}));
  return padded.Select(std::move(chosen));
}

}  // namespace

absl::StatusOr<GroupedRows> GroupedRows::Read(const Table& rows, std::span<const Field> fields,
                                              const std::string& group_column) {
  GroupedRows groups;
  const Column* first = rows.Find(fields[0].name);
  groups.lists = fields[0].type == ColumnType::kList ||
                 (first != nullptr &&
                  (first->type() == ColumnType::kList || first->type() == ColumnType::kVector));
  Schema wanted;
  for (const Field& field : fields) {
    const ColumnType item = field.type == ColumnType::kList ? field.item : field.type;
    wanted.push_back({field.name, groups.lists ? ColumnType::kList : item, 1, item});
  }
  ASSIGN_OR_RETURN(const Table bound, Bind(rows, wanted));
  if (!groups.lists) {
    ASSIGN_OR_RETURN(groups.offsets, GroupOffsets(rows, group_column));
    for (size_t i = 0; i < fields.size(); ++i) groups.items.push_back(bound.column(i));
    return groups;
  }
  std::vector<std::vector<uint64_t>> own(fields.size());
  for (size_t i = 0; i < fields.size(); ++i)
    groups.items.push_back(bound.column(i).Flatten(own[i]));
  groups.offsets = {0};
  for (size_t row = 0; row < rows.rows(); ++row) {
    uint64_t longest = 0;
    for (const auto& offsets : own) longest = std::max(longest, offsets[row + 1] - offsets[row]);
    groups.offsets.push_back(groups.offsets.back() + longest);
  }
  for (size_t i = 0; i < fields.size(); ++i) {
    if (own[i] == groups.offsets) continue;
    ASSIGN_OR_RETURN(groups.items[i], Pad(groups.items[i], fields[i].name, own[i], groups.offsets));
  }
  return groups;
}

}  // namespace learnd
