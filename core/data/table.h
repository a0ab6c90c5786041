#pragma once

#include <memory>
#include <string>
#include <vector>

#include "core/data/column.h"

namespace learnd {

// A column's name and type, without cells.
struct Field {
  std::string name;
  ColumnType type = ColumnType::kNumber;
  size_t width = 1;                         // As Column::width.
  ColumnType item = ColumnType::kCategory;  // Of a list: number, category or text.

  bool operator==(const Field&) const = default;
};
using Schema = std::vector<Field>;

struct NamedColumn {
  std::string name;
  Column column;
};

// Named columns of equal length. Immutable and cheap to copy.
class Table {
 public:
  Table() = default;
  // For columns that the program made: the names must differ and the lengths agree.
  explicit Table(std::vector<NamedColumn> columns);
  // For outside input: a repeated name or a column of another length is an error.
  static absl::StatusOr<Table> Checked(std::vector<NamedColumn> columns);

  size_t rows() const { return columns().empty() ? 0 : column(0).rows(); }
  std::span<const NamedColumn> columns() const {
    return columns_ ? std::span<const NamedColumn>(*columns_) : std::span<const NamedColumn>();
  }
  const Column& column(size_t index) const { return (*columns_)[index].column; }
  // Null if absent. A linear search; use Bind for many columns.
  const Column* Find(absl::string_view name) const;
  Schema schema() const;
  size_t MemoryBytes() const;

  // As Column's.
  Table Slice(size_t begin, size_t end) const;
  Table Select(const Buffer<uint32_t>& rows) const;

 private:
  std::shared_ptr<const std::vector<NamedColumn>> columns_;
};

}  // namespace learnd
