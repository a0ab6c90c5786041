#include "client/files/csv_format.h"

#include "client/files/plain_number.h"
#include "core/data/status.h"

namespace learnd::client {
namespace {

using End = CsvScanner::End;

bool IsFault(End end) { return end != End::kCell && end != End::kRow; }

}  // namespace

absl::Status QuoteError(End end) {
  return Invalid(
      end == End::kUnclosedQuote ? "a quote is never closed" : "text follows a closing quote",
      "; write a quote mark inside quotes twice, or add --no-quotes if quote marks are "
      "ordinary characters here");
}

size_t CsvFormat::WholeRows(absl::string_view text) const {
  return CsvScanner::WholeRows(text, shape_.dialect);
}

bool CsvFormat::SkipEmptyRow(CsvScanner& scanner) const {
  const auto first = static_cast<unsigned char>(*scanner.position());
  if (first > '"' && first != shape_.dialect.delimiter) return false;
  CsvScanner ahead = scanner;
  size_t cells = 0;
  for (End end = End::kCell; end == End::kCell; ++cells) {
    const CsvScanner::Cell cell = ahead.Next();
    if (IsFault(cell.end) || !Trim(cell.text).empty()) return false;
    end = cell.end;
  }
  if (ahead.TakeInnerLines() > 0 || (shape_.keep_empty_rows && cells >= shape_.columns))
    return false;
  scanner = ahead;
  return true;
}

absl::Status CsvFormat::CheckShape(CsvScanner scanner) const {
  size_t cells = 0;
  bool spills = false;
  for (End end = End::kCell; end == End::kCell; ++cells) {
    const CsvScanner::Cell cell = scanner.Next();
    if (IsFault(cell.end)) return QuoteError(cell.end);
    spills = spills || (cells >= shape_.columns && !Trim(cell.text).empty());
    end = cell.end;
  }
  if (cells >= shape_.columns && cells <= shape_.padded_columns && !spills) return absl::OkStatus();
  return Invalid("the row has ", cells, cells == 1 ? " cell" : " cells", ", but there ",
                 shape_.columns == 1 ? "is " : "are ", shape_.columns,
                 shape_.columns == 1 ? " column; " : " columns; ",
                 cells < shape_.columns ? "leave a missing value empty, but keep its separator"
                                        : "put quotes round any cell that contains the separator");
}

absl::Status CsvFormat::Parse(absl::string_view text, BlockBuilder& block) const {
  const std::span<ColumnReader> columns = block.columns();
  std::vector<double*> numbers;
  for (ColumnReader& column : columns) numbers.push_back(column.plain_numbers());
  const size_t last = columns.size() - 1;
  const char delimiter = shape_.dialect.delimiter;
  const char decimal_mark = shape_.decimal_mark;
  std::string unescaped;

  for (CsvScanner scanner(text, shape_.dialect); !scanner.done();) {
    if (SkipEmptyRow(scanner)) {
      block.SkipLine();
      continue;
    }
    const CsvScanner row_start = scanner;
    const size_t row = block.row();
    const char* at = scanner.position();
    for (size_t index = 0; index <= last; ++index) {
      // Most cells are plain numbers, whose end the number's parser finds for nothing.
      if (numbers[index] != nullptr && decimal_mark != delimiter) {
        double value = 0;
        const char* stop = ScanNumber(at + (*at == ' ' && delimiter != ' ' ? 1 : 0), text.end(),
                                      decimal_mark, value);
        if (stop != nullptr && index == last && *stop == '\r') ++stop;
        if (stop != nullptr && *stop == (index == last ? '\n' : delimiter)) {
          numbers[index][row] = value;
          at = stop + 1;
          continue;
        }
      }
      scanner.Seek(at);
      const CsvScanner::Cell cell = scanner.Next();
      if (cell.end != (index == last ? End::kRow : End::kCell)) {
        RETURN_IF_ERROR(CheckShape(row_start));
        while (scanner.position()[-1] != '\n') scanner.Next();
      }
      const absl::Status status =
          columns[index].SetCell(row, CsvScanner::Unescape(cell, unescaped));
      if (!status.ok()) {
        RETURN_IF_ERROR(CheckShape(row_start));
        return block.Blame(columns[index], status);
      }
      at = scanner.position();
    }
    scanner.Seek(at);
    block.EndRow({row_start.position(), static_cast<size_t>(at - 1 - row_start.position())},
                 1 + scanner.TakeInnerLines());
  }
  return absl::OkStatus();
}

}  // namespace learnd::client
