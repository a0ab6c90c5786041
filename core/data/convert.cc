#include "core/data/convert.h"

#include <fast_float/fast_float.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/strip.h"
#include "core/data/builders.h"
#include "core/data/status.h"

namespace learnd {
namespace {

template <class T>
std::string Shortest(T value) {
  if (value == std::trunc(value) && std::abs(value) < 1e15) {
    return absl::StrCat(static_cast<int64_t>(value));
  }
  std::array<char, 32> text;
  return {text.data(), std::to_chars(text.begin(), text.end(), value).ptr};
}

bool IsScalar(ColumnType type) {
  return type == ColumnType::kNumber || type == ColumnType::kCategory || type == ColumnType::kText;
}

bool Matches(const Column& column, const Field& field) {
  return column.type() == field.type && column.width() == field.width &&
         field.type != ColumnType::kList;
}

std::string Describe(ColumnType type, size_t width) {
  if (type == ColumnType::kVector) return absl::StrCat("vector of ", width);
  return std::string(TypeName(type));
}

absl::StatusOr<Column> ToNumbers(const Column& column, const std::string& name) {
  std::vector<double> values(column.rows(), std::nan(""));
  for (size_t row = 0; row < column.rows(); ++row) {
    if (column.missing(row)) continue;
    const std::optional<double> value = ParseNumber(column.text(row));
    if (!value) {
      return Invalid("row ", row + 1, ", column ", Quoted(name), ": ", Quoted(column.text(row)),
                     " is not a number");
    }
    values[row] = *value;
  }
  return Column::Numbers(Buffer<double>(std::move(values)));
}

// Each distinct number is formatted once, at the precision in which it was sent.
template <class T>
Column NumbersToCategories(const Buffer<T>& values) {
  absl::flat_hash_map<T, int32_t> known;
  std::array<int32_t, 128> small;  // The usual labels need no hashing.
  small.fill(kMissingCode);
  std::vector<std::string> dictionary;
  std::vector<int32_t> codes(values.size(), kMissingCode);
  for (size_t row = 0; row < values.size(); ++row) {
    if (std::isnan(values[row])) continue;
    const bool is_small = values[row] >= 0 && values[row] < 128 &&
                          values[row] == static_cast<T>(static_cast<int>(values[row]));
    int32_t& code = is_small ? small[static_cast<int>(values[row])]
                             : known.try_emplace(values[row], kMissingCode).first->second;
    if (code == kMissingCode) {
      code = static_cast<int32_t>(dictionary.size());
      dictionary.push_back(Shortest(values[row]));
    }
    codes[row] = code;
  }
  return Column::Categories(std::move(codes), std::move(dictionary));
}

Column ToCategories(const Column& column) {
  if (column.type() == ColumnType::kNumber) {
    return std::visit([](const auto& values) { return NumbersToCategories(values); },
                      column.numbers());
  }
  CategoryBuilder builder;
  for (size_t row = 0; row < column.rows(); ++row) builder.Add(column.text(row));
  return std::move(builder).Finish();
}

// The text cells are the dictionary's entries, selected by code, so no row's text is copied.
Column CategoriesToText(const Column& column) {
  Strings entries = column.dictionary();
  const auto missing_entry = static_cast<uint32_t>(entries.size());
  std::vector<uint32_t> rows(column.rows());
  for (size_t row = 0; row < rows.size(); ++row) {
    rows[row] = column.code(row) == kMissingCode ? missing_entry : column.code(row);
  }
  if (std::ranges::contains(rows, missing_entry)) {
    std::vector<std::string> with_missing(entries.begin(), entries.end());
    with_missing.emplace_back();
    entries = std::move(with_missing);
  }
  return Column::Text(entries).Select(std::move(rows));
}

// Lists of numbers that happen to have one length arrive as vectors.
absl::StatusOr<Column> ToLists(const Column& column, const Field& field) {
  std::vector<uint64_t> offsets;
  Column items;
  if (column.type() == ColumnType::kList) {
    items = column.Flatten(offsets);
  } else {
    items = Column::Numbers(column.numbers());
    for (size_t row = 0; row <= column.rows(); ++row) offsets.push_back(row * column.width());
  }
  ASSIGN_OR_RETURN(items, Convert(items, {field.name, field.item}));
  return Column::Lists(std::move(offsets), std::move(items));
}

}  // namespace

std::string FormatNumber(double value) { return Shortest(value); }

std::optional<double> ParseNumber(absl::string_view text) {
  if (absl::ConsumePrefix(&text, "+") && absl::StartsWith(text, "-")) return std::nullopt;
  double value = 0;
  const auto [end, error] = fast_float::from_chars(text.begin(), text.end(), value);
  if (error != std::errc() || end != text.end()) return std::nullopt;
  return value;
}

absl::StatusOr<Column> Convert(const Column& column, const Field& field) {
  if (Matches(column, field)) return column;
  if (column.AllMissing()) {
    const Column blank = Column::Missing(field.type, column.rows(), field.width);
    return field.type == ColumnType::kList ? ToLists(blank, field) : blank;
  }
  if (field.type == ColumnType::kList &&
      (column.type() == ColumnType::kList || column.type() == ColumnType::kVector)) {
    return ToLists(column, field);
  }
  if (!IsScalar(column.type()) || !IsScalar(field.type)) {
    return Invalid("column ", Quoted(field.name), " must be of type ",
                   Describe(field.type, field.width), ", not ",
                   Describe(column.type(), column.width()));
  }
  if (field.type == ColumnType::kNumber) return ToNumbers(column, field.name);
  if (field.type == ColumnType::kCategory) return ToCategories(column);
  return CategoriesToText(column.type() == ColumnType::kCategory ? column : ToCategories(column));
}

absl::StatusOr<Table> Bind(const Table& table, std::span<const Field> fields) {
  const std::span<const NamedColumn> columns = table.columns();
  const auto in_place = [](const Field& field, const NamedColumn& named) {
    return field.name == named.name && Matches(named.column, field);
  };
  if (fields.size() <= columns.size() &&
      std::equal(fields.begin(), fields.end(), columns.begin(), in_place)) {
    return table;
  }
  absl::flat_hash_map<absl::string_view, const Column*> by_name(2 * columns.size());
  for (const NamedColumn& named : columns) by_name.emplace(named.name, &named.column);
  std::vector<NamedColumn> bound;
  bound.reserve(fields.size());
  for (const Field& field : fields) {
    const auto found = by_name.find(field.name);
    if (found == by_name.end()) return AbsentColumnError(table, field.name);
    if (Matches(*found->second, field)) {
      bound.emplace_back(field.name, *found->second);
      continue;
    }
    ASSIGN_OR_RETURN(Column converted, Convert(*found->second, field));
    bound.emplace_back(field.name, std::move(converted));
  }
  return Table(std::move(bound));
}

absl::Status AbsentColumnError(const Table& table, absl::string_view name) {
  std::vector<absl::string_view> all;
  std::vector<absl::string_view> similar;
  const std::string wanted = absl::AsciiStrToLower(name);
  for (const NamedColumn& named : table.columns()) {
    all.push_back(named.name);
    if (wanted.size() > 2 && absl::StrContains(absl::AsciiStrToLower(named.name), wanted)) {
      similar.push_back(named.name);
    }
  }
  return Invalid("needs column ", Quoted(name), "; the data has ",
                 all.empty() ? "no columns" : QuotedList(similar.empty() ? all : similar));
}

}  // namespace learnd
