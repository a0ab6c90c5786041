#include "core/data/table.h"

#include "absl/container/flat_hash_set.h"
#include "core/data/status.h"

namespace learnd {

Table::Table(std::vector<NamedColumn> columns)
    : columns_(std::make_shared<const std::vector<NamedColumn>>(std::move(columns))) {
  const size_t row_count = rows();
  for (const NamedColumn& named : *columns_) LEARND_CHECK(named.column.rows() == row_count);
}

absl::StatusOr<Table> Table::Checked(std::vector<NamedColumn> columns) {
  absl::flat_hash_set<absl::string_view> names(2 * columns.size());
  for (const auto& [name, column] : columns) {
    if (!names.insert(name).second) return Invalid("there are two columns named ", Quoted(name));
    if (column.rows() != columns[0].column.rows()) {
      return Invalid("column ", Quoted(name), " has ", column.rows(), " rows, but column ",
                     Quoted(columns[0].name), " has ", columns[0].column.rows());
    }
  }
  return Table(std::move(columns));
}

const Column* Table::Find(absl::string_view name) const {
  for (const NamedColumn& named : columns()) {
    if (named.name == name) return &named.column;
  }
  return nullptr;
}

Schema Table::schema() const {
  Schema fields;
  for (const auto& [name, column] : columns()) {
    fields.push_back({name, column.type(), column.width()});
  }
  return fields;
}

size_t Table::MemoryBytes() const {
  size_t bytes = 0;
  for (const NamedColumn& named : columns()) bytes += sizeof(named) + named.column.MemoryBytes();
  return bytes;
}

Table Table::Slice(size_t begin, size_t end) const {
  if (begin == 0 && end == rows()) return *this;
  std::vector<NamedColumn> slices;
  slices.reserve(columns().size());
  for (const auto& [name, column] : columns()) slices.push_back({name, column.Slice(begin, end)});
  return Table(std::move(slices));
}

Table Table::Select(const Buffer<uint32_t>& rows) const {
  std::vector<NamedColumn> selections;
  selections.reserve(columns().size());
  for (const auto& [name, column] : columns()) selections.push_back({name, column.Select(rows)});
  return Table(std::move(selections));
}

}  // namespace learnd
