#pragma once

#include "client/files/csv_scanner.h"
#include "client/files/text_format.h"

namespace learnd::client {

// The rows of a CSV or TSV file, below its header.
class CsvFormat : public TextFormat {
 public:
  struct Shape {
    CsvDialect dialect;
    char decimal_mark = '.';
    size_t columns = 0;
    // Rows may have up to this many cells, if those beyond the columns are empty.
    size_t padded_columns = 0;
    bool keep_empty_rows = false;
    // A row of sums, as a spreadsheet has at its foot, is an error.
    bool refuse_totals = false;
  };

  explicit CsvFormat(const Shape& shape) : shape_(shape) {}

  size_t WholeRows(absl::string_view text) const override;
  size_t MostRows(size_t bytes) const override { return bytes / shape_.columns + 1; }
  absl::Status Parse(absl::string_view text, BlockBuilder& block) const override;

 private:
  bool SkipEmptyRow(CsvScanner& scanner) const;
  // Reads cells from column `index` on for as long as they are plain numbers, whose ends need no
  // search. Returns the column at which it stopped.
  size_t ReadNumbers(CsvScanner& scanner, const char* end, std::span<double* const> numbers,
                     size_t index, size_t row) const;
  // OK if the row at which `scanner` stands has a right number of cells and good quotes.
  absl::Status CheckShape(CsvScanner scanner) const;

  // Whether the rest of the row at which `scanner` stands has no words.
  bool HasOnlyNumbers(CsvScanner scanner) const;

  Shape shape_;
};

// Whether a trimmed `cell` is a word such as "Total".
bool IsTotalLabel(absl::string_view cell);

// The error for a cell that ends in either fault.
absl::Status QuoteError(CsvScanner::End end);

}  // namespace learnd::client
