#include "client/files/csv_format.h"

#include "absl/strings/match.h"
#include "absl/strings/strip.h"
#include "client/files/plain_number.h"
#include "core/data/status.h"

namespace learnd::client {
namespace {

using End = CsvScanner::End;

bool IsFault(End end) { return end != End::kCell && end != End::kRow; }

}  // namespace

bool IsTotalLabel(absl::string_view cell) {
  absl::ConsumeSuffix(&cell, ":");
  return absl::EqualsIgnoreCase(cell, "total") || absl::EqualsIgnoreCase(cell, "totals") ||
         absl::EqualsIgnoreCase(cell, "grand total");
}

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

bool CsvFormat::HasOnlyNumbers(CsvScanner scanner) const {
  const CellRules rules = {.decimal_mark = shape_.decimal_mark, .grouping = true};
  for (End end = End::kCell; end == End::kCell;) {
    const CsvScanner::Cell cell = scanner.Next();
    const absl::string_view text = Trim(cell.text);
    if (!IsMissingNumber(text, rules) && !ReadNumber(text, rules)) return false;
    end = cell.end;
  }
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

size_t CsvFormat::ReadNumbers(CsvScanner& scanner, const char* end,
                              std::span<double* const> numbers, size_t index, size_t row) const {
  const char delimiter = shape_.dialect.delimiter;
  const char decimal_mark = shape_.decimal_mark;
  const size_t last = numbers.size() - 1;
  const char* at = scanner.position();
  for (; index <= last && numbers[index] != nullptr; ++index) {
    const char* start = at;
    if (*start == ' ') [[unlikely]] {
      if (delimiter == ' ') break;
      ++start;
    }
    double value = 0;
    const char* stop = ScanNumber(start, end, decimal_mark, value);
    if (stop == nullptr) break;
    if (*stop != delimiter || index == last) [[unlikely]] {
      if (*stop == '\r') ++stop;
      if (*stop != '\n' || index != last) break;
    }
    numbers[index][row] = value;
    at = stop + 1;
  }
  scanner.Seek(at);
  return index;
}

absl::Status CsvFormat::Parse(absl::string_view text, BlockBuilder& block) const {
  const std::span<ColumnReader> columns = block.columns();
  std::vector<double*> numbers;
  const bool marks_clash = shape_.decimal_mark == shape_.dialect.delimiter;
  for (ColumnReader& column : columns)
    numbers.push_back(marks_clash ? nullptr : column.plain_numbers());
  const size_t last = columns.size() - 1;
  std::string unescaped;

  for (CsvScanner scanner(text, shape_.dialect); !scanner.done();) {
    if (SkipEmptyRow(scanner)) {
      block.SkipLine();
      continue;
    }
    const CsvScanner row_start = scanner;
    const size_t row = block.row();
    for (size_t index = 0; index <= last; ++index) {
      if (numbers[index] != nullptr) {
        index = ReadNumbers(scanner, text.end(), numbers, index, row);
        if (index > last) break;
      }
      const CsvScanner::Cell cell = scanner.Next();
      if (cell.end != (index == last ? End::kRow : End::kCell)) {
        RETURN_IF_ERROR(CheckShape(row_start));
        while (scanner.position()[-1] != '\n') scanner.Next();
      }
      if (index == 0 && shape_.refuse_totals && IsTotalLabel(Trim(cell.text)) &&
          HasOnlyNumbers(scanner)) {
        return Invalid(
            "this looks like a row of totals; remove it, or if it is data add --literal ",
            Quoted(Trim(cell.text)));
      }
      const absl::Status status =
          columns[index].SetCell(row, CsvScanner::Unescape(cell, unescaped));
      if (!status.ok()) {
        RETURN_IF_ERROR(CheckShape(row_start));
        return block.Blame(columns[index], status);
      }
    }
    const size_t size = scanner.position() - row_start.position();
    block.EndRow({row_start.position(), size - 1}, 1 + scanner.TakeInnerLines());
  }
  return absl::OkStatus();
}

}  // namespace learnd::client
