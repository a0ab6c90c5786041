#include "proto/row_codec.h"

#include <algorithm>
#include <cmath>

#include "absl/strings/escaping.h"
#include "absl/strings/numbers.h"
#include "core/data/builders.h"
#include "core/data/convert.h"
#include "core/data/status.h"
#include "proto/table_codec.h"

namespace learnd {
namespace {

using google::protobuf::Struct;
using google::protobuf::Value;

// Absent values take memory too, so a small message could otherwise ask for a huge table.
constexpr size_t kMaxCells = 1 << 24;

// One column's values, null where missing.
using Cells = std::span<const Value* const>;

bool IsMissing(const Value& value) {
  return value.kind_case() == Value::KIND_NOT_SET || value.has_null_value() ||
         (value.has_string_value() && value.string_value().empty()) ||
         (value.has_list_value() && value.list_value().values().empty());
}

bool AllNumbers(Cells cells) {
  return std::ranges::all_of(cells, [](auto* cell) { return !cell || cell->has_number_value(); });
}

Buffer<double> ToNumbers(Cells cells) {
  std::vector<double> numbers;
  numbers.reserve(cells.size());
  for (const Value* cell : cells) numbers.push_back(cell ? cell->number_value() : std::nan(""));
  return numbers;
}

absl::StatusOr<Column> DecodeScalars(Cells cells) {
  if (AllNumbers(cells)) return Column::Numbers(ToNumbers(cells));
  CategoryBuilder builder;
  for (const Value* cell : cells) {
    if (cell == nullptr) {
      builder.Add("");
    } else if (cell->has_string_value()) {
      builder.Add(cell->string_value());
    } else if (cell->has_bool_value()) {
      builder.Add(cell->bool_value() ? "true" : "false");
    } else if (cell->has_number_value()) {
      builder.Add(FormatNumber(cell->number_value()));
    } else {
      return Invalid("a list or an object stands where a single value belongs");
    }
  }
  return std::move(builder).Finish();
}

// Lists of numbers that all have one length are vectors.
absl::StatusOr<Column> DecodeLists(Cells cells, size_t first_length) {
  std::vector<const Value*> items;
  std::vector<uint64_t> offsets = {0};
  std::vector<uint32_t> vector_of_row;  // The vector after the last stands for a missing one.
  bool same_length = first_length <= kMaxVectorWidth;
  for (const Value* cell : cells) {
    vector_of_row.push_back(items.size() / first_length);
    if (cell != nullptr) {
      if (!cell->has_list_value()) return Invalid("only some of its values are lists");
      same_length &= std::cmp_equal(cell->list_value().values_size(), first_length);
      for (const Value& item : cell->list_value().values()) {
        items.push_back(IsMissing(item) ? nullptr : &item);
      }
    }
    offsets.push_back(items.size());
  }
  if (!same_length || !AllNumbers(items)) {
    ASSIGN_OR_RETURN(Column scalars, DecodeScalars(items));
    return Column::Lists(std::move(offsets), std::move(scalars));
  }
  if (items.size() == cells.size() * first_length) {
    return Column::Vectors(ToNumbers(items), first_length);
  }
  if (cells.size() * first_length > kMaxCells)
    return Invalid("too many of its vectors are missing");
  for (size_t row = 0; row < cells.size(); ++row) {
    if (cells[row] == nullptr) vector_of_row[row] = items.size() / first_length;
  }
  items.resize(items.size() + first_length);
  return Column::Vectors(ToNumbers(items), first_length).Select(std::move(vector_of_row));
}

absl::StatusOr<Column> DecodeSparse(Cells cells) {
  SparseBuilder builder;
  std::vector<std::pair<uint32_t, float>> entries;
  for (const Value* cell : cells) {
    entries.clear();
    if (cell != nullptr) {
      if (!cell->has_struct_value()) return Invalid("only some of its values are objects");
      for (const auto& [key, value] : cell->struct_value().fields()) {
        uint32_t index = 0;
        if (!absl::SimpleAtoi(key, &index) || !value.has_number_value()) {
          return Invalid("an object is a sparse vector, but ", Quoted(key),
                         " is not an index with a number");
        }
        entries.emplace_back(index, value.number_value());
      }
    }
    std::ranges::stable_sort(entries, {}, &std::pair<uint32_t, float>::first);
    for (const auto& [index, value] : entries) builder.Add(index, value);
    builder.EndRow();
  }
  return std::move(builder).Finish();
}

absl::StatusOr<Column> DecodeCells(Cells cells) {
  for (const Value* cell : cells) {
    if (cell == nullptr) continue;
    if (cell->has_list_value()) return DecodeLists(cells, cell->list_value().values_size());
    if (cell->has_struct_value()) return DecodeSparse(cells);
    break;
  }
  return DecodeScalars(cells);
}

struct Grid {
  using Place = std::pair<absl::string_view, size_t>;  // A column's name and first cell.

  std::vector<const Value*> cells;  // Column after column.
  std::vector<Place> columns;       // By name.
};

absl::StatusOr<Grid> Arrange(size_t row_count, std::span<const NamedValue> values) {
  Grid grid;
  grid.columns.reserve(values.size() / row_count);
  grid.cells.reserve(values.size());
  absl::flat_hash_map<absl::string_view, size_t> first_cell;
  for (const auto& [row, name, value] : values) {
    const size_t end = grid.cells.size();
    const size_t first = row_count == 1 ? end : first_cell.try_emplace(name, end).first->second;
    if (first == end) {
      if (grid.columns.size() == kMaxColumns) return TooManyColumnsError();
      if (end + row_count > kMaxCells) {
        return absl::ResourceExhaustedError(absl::StrCat(
            "named rows may make ", kMaxCells, " cells; send fewer rows, or packed columns"));
      }
      grid.columns.emplace_back(name, first);
      grid.cells.resize(end + row_count);
    }
    grid.cells[first + row] = IsMissing(*value) ? nullptr : value;
  }
  // Names are short, so a call to memcmp would be most of a comparison.
  std::ranges::sort(grid.columns, [](const auto& a, const auto& b) {
    const auto [x, y] = std::ranges::mismatch(a.first, b.first);
    if (y == b.first.end()) return x == a.first.end() && a.second > b.second;
    return x == a.first.end() || static_cast<uint8_t>(*x) < static_cast<uint8_t>(*y);
  });
  const auto repeats = std::ranges::unique(grid.columns, {}, &Grid::Place::first);
  grid.columns.erase(repeats.begin(), repeats.end());
  return grid;
}

void EncodeNumber(double number, Value& value) {
  if (std::isnan(number)) {
    value.set_null_value(google::protobuf::NULL_VALUE);
  } else {
    value.set_number_value(number);
  }
}

void EncodeCell(const Column& column, size_t row, Value& value) {
  if (column.missing(row)) return value.set_null_value(google::protobuf::NULL_VALUE);
  const auto member = [&](const std::string& key) -> Value& {
    return (*value.mutable_struct_value()->mutable_fields())[key];
  };
  const auto next_item = [&]() -> Value& { return *value.mutable_list_value()->add_values(); };
  switch (column.type()) {
    case ColumnType::kNumber:
      return value.set_number_value(column.number(row));
    case ColumnType::kCategory:
    case ColumnType::kText:
      return value.set_string_value(std::string(column.text(row)));
    case ColumnType::kBytes:
      return value.set_string_value(absl::Base64Escape(column.text(row)));
    case ColumnType::kVector:
      for (size_t i = 0; i < column.width(); ++i) {
        const Strings& names = column.element_names();
        EncodeNumber(column.number(row, i), names.empty() ? next_item() : member(names[i]));
      }
      return;
    case ColumnType::kSparse: {
      const auto [indices, values] = column.sparse(row);
      for (size_t i = 0; i < indices.size(); ++i) {
        Value& sum = member(absl::StrCat(indices[i]));
        sum.set_number_value(sum.number_value() + values[i]);
      }
      return;
    }
    case ColumnType::kList: {
      const Column items = column.list(row);
      for (size_t i = 0; i < items.rows(); ++i) EncodeCell(items, i, next_item());
      return;
    }
  }
}

}  // namespace

absl::Status TooManyColumnsError() {
  return absl::ResourceExhaustedError(absl::StrCat(
      "a table may have ", kMaxColumns, " columns; put more values in a vector or sparse column"));
}

absl::StatusOr<Table> DecodeRows(const google::protobuf::RepeatedPtrField<Struct>& rows) {
  std::vector<NamedValue> values;
  for (size_t row = 0; const Struct& named : rows) {
    for (const auto& [name, value] : named.fields()) values.emplace_back(row, name, &value);
    ++row;
  }
  return DecodeRows(rows.size(), values);
}

absl::StatusOr<Table> DecodeRows(size_t row_count, std::span<const NamedValue> values) {
  ASSIGN_OR_RETURN(const Grid grid, Arrange(row_count, values));
  // One block serves every number column: an allocation each would double the cost of one row.
  const Buffer<double> numbers = ToNumbers(grid.cells);
  std::vector<NamedColumn> columns;
  columns.reserve(grid.columns.size());
  for (const auto& [name, first] : grid.columns) {
    const Cells cells = Cells(grid.cells).subspan(first, row_count);
    if (AllNumbers(cells)) {
      columns.emplace_back(std::string(name),
                           Column::Numbers(numbers.Slice(first, first + row_count)));
      continue;
    }
    absl::StatusOr<Column> column = DecodeCells(cells);
    if (!column.ok()) return WithContext("column " + Quoted(name), column.status());
    columns.emplace_back(std::string(name), *std::move(column));
  }
  return Table(std::move(columns));
}

void EncodeRows(const Table& table, v1::Table& message) {
  for (size_t row = 0; row < table.rows(); ++row) {
    auto& values = *message.add_rows()->mutable_fields();
    for (const auto& [name, column] : table.columns()) EncodeCell(column, row, values[name]);
  }
}

}  // namespace learnd
