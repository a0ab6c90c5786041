#include "core/data/groups.h"

#include <algorithm>
#include <array>

#include "core/data/concatenate.h"
#include "core/data/convert.h"
#include "core/data/status.h"

namespace learnd {

std::string GroupColumn(const std::map<std::string, Field>& roles) {
  for (const char* role : {kSequenceRole, kBasketRole}) {
    if (const auto found = roles.find(role); found != roles.end()) return found->second.name;
  }
  return "";
}

absl::StatusOr<std::vector<uint64_t>> GroupOffsets(const Table& table, const std::string& column) {
  std::vector<uint64_t> offsets = {0};
  if (const Column* cells = table.Find(column)) {
    ASSIGN_OR_RETURN(const Column ids, Convert(*cells, {column, ColumnType::kCategory}));
    for (size_t row = 1; row < ids.rows(); ++row) {
      if (ids.code(row) != ids.code(row - 1)) offsets.push_back(row);
    }
  }
  if (table.rows() > 0) offsets.push_back(table.rows());
  return offsets;
}

absl::StatusOr<std::vector<Table>> GroupCutter::Add(const Table& chunk, size_t rows) {
  std::vector<Table> pieces;
  const auto is_list = [](const NamedColumn& named) {
    return named.column.type() == ColumnType::kList;
  };
  if (column_.empty() || chunk.rows() == 0 || std::ranges::any_of(chunk.columns(), is_list)) {
    for (size_t begin = 0; begin < std::max<size_t>(1, chunk.rows()); begin += rows) {
      pieces.push_back(chunk.Slice(begin, std::min(begin + rows, chunk.rows())));
    }
    return pieces;
  }
  ASSIGN_OR_RETURN(const std::vector<uint64_t> offsets, GroupOffsets(chunk, column_));
  size_t group = 0;
  if (!held_.empty()) {
    ASSIGN_OR_RETURN(const Table seam,
                     Concatenate(std::array{held_.back().Slice(0, 1), chunk.Slice(0, 1)}));
    ASSIGN_OR_RETURN(const std::vector<uint64_t> at_seam, GroupOffsets(seam, column_));
    if (at_seam.size() == 2) RETURN_IF_ERROR(Hold(chunk.Slice(0, offsets[++group])));
    if (offsets[group] == chunk.rows()) return pieces;
    ASSIGN_OR_RETURN(pieces, Finish());
  }
  const size_t last = offsets.size() - 2;
  while (group < last) {
    const size_t begin = offsets[group++];
    while (group < last && offsets[group + 1] - begin <= rows) ++group;
    pieces.push_back(chunk.Slice(begin, offsets[group]));
  }
  RETURN_IF_ERROR(Hold(chunk.Slice(offsets[last], chunk.rows())));
  return pieces;
}

absl::Status GroupCutter::Hold(const Table& rows) {
  held_.push_back(rows);
  held_rows_ += rows.rows();
  if (held_rows_ <= kMostRowsInGroup) return absl::OkStatus();
  return absl::ResourceExhaustedError(
      absl::StrCat("a sequence or basket has over ", kMostRowsInGroup,
                   " rows; divide it with the column ", Quoted(column_)));
}

absl::StatusOr<std::vector<Table>> GroupCutter::Finish() {
  std::vector<Table> pieces;
  held_rows_ = 0;
  if (held_.empty()) return pieces;
  ASSIGN_OR_RETURN(pieces.emplace_back(), Concatenate(std::exchange(held_, {})));
  return pieces;
}

}  // namespace learnd
