#pragma once

#include <string>

#include "absl/strings/str_cat.h"
#include "client/files/table_reader.h"
#include "core/data/convert.h"
#include "tests/support/process.h"
#include "tests/support/status.h"

namespace learnd::client {

inline absl::StatusOr<Table> ReadContent(const std::string& content,
                                         const ReadOptions& options = {},
                                         const std::string& name = "data.csv") {
  const TemporaryFolder folder;
  return ReadTable(folder.Write(name, content), options);
}

// Numbers bare, words in angle brackets, and "_" if missing.
inline std::string ShowCell(const Column& column, size_t row) {
  if (column.missing(row)) return "_";
  std::string text;
  switch (column.type()) {
    case ColumnType::kNumber:
      return FormatNumber(column.number(row));
    case ColumnType::kVector:
      for (size_t element = 0; element < column.width(); ++element) {
        absl::StrAppend(&text, element > 0 ? " " : "", FormatNumber(column.number(row, element)));
      }
      return "[" + text + "]";
    case ColumnType::kSparse:
      for (size_t entry = 0; entry < column.sparse(row).indices.size(); ++entry) {
        absl::StrAppend(&text, entry > 0 ? " " : "", column.sparse(row).indices[entry], ":",
                        column.sparse(row).values[entry]);
      }
      return "{" + text + "}";
    case ColumnType::kList:
      for (size_t item = 0; item < column.list(row).rows(); ++item)
        text += ShowCell(column.list(row), item);
      return "[" + text + "]";
    default:
      return absl::StrCat("<", column.text(row), ">");
  }
}

// Such as "x: 1 _ | name: <Ann> <Bob>", or the error.
inline std::string Show(const absl::StatusOr<Table>& table) {
  if (!table.ok()) return table.status().ToString();
  std::string text;
  for (const auto& [name, column] : table->columns()) {
    absl::StrAppend(&text, text.empty() ? "" : " | ", name, ":");
    for (size_t row = 0; row < column.rows(); ++row)
      absl::StrAppend(&text, " ", ShowCell(column, row));
  }
  return text;
}

inline std::string Repeat(const std::string& text, size_t times) {
  std::string repeated;
  for (size_t count = 0; count < times; ++count) repeated += text;
  return repeated;
}

}  // namespace learnd::client
