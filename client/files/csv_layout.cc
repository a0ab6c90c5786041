// Works out a CSV file's separator, quoting, header and decimal mark from its first lines.

#include <algorithm>
#include <map>

#include "absl/algorithm/container.h"
#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "client/files/csv_format.h"
#include "client/files/formats.h"
#include "core/data/status.h"

namespace learnd::client {
namespace {

using End = CsvScanner::End;

// On a tie the earlier wins: a comma is the likelier to be inside a cell.
constexpr char kDelimiters[] = {'\t', ';', ',', '|'};
constexpr size_t kRowsToFindDelimiter = 50;
constexpr size_t kMostTitleRows = 20;

struct Row {
  size_t line = 0;
  size_t begin = 0;
  size_t end = 0;
  std::vector<absl::string_view> cells;  // Trimmed, with quotes still doubled.
  End ending = End::kRow;

  size_t filled() const { return cells.size() - absl::c_count(cells, ""); }
};
using Rows = std::span<const Row>;

std::vector<Row> SplitRows(absl::string_view text, CsvDialect dialect,
                           size_t most_rows = SIZE_MAX) {
  std::vector<Row> rows;
  CsvScanner scanner(text, dialect);
  for (size_t line = 1; !scanner.done() && rows.size() < most_rows;
       line += 1 + scanner.TakeInnerLines()) {
    Row row = {.line = line, .begin = rows.empty() ? 0 : rows.back().end};
    row.cells.reserve(rows.empty() ? 0 : rows.back().cells.size());
    do {
      const CsvScanner::Cell cell = scanner.Next();
      row.cells.push_back(Trim(cell.text));
      row.ending = cell.end;
    } while (row.ending == End::kCell);
    row.end = scanner.position() - text.begin();
    rows.push_back(std::move(row));
  }
  return rows;
}

// The commonest number of cells among rows that are not empty.
struct Width {
  explicit Width(Rows all) {
    std::map<size_t, size_t> counts;
    for (const Row& row : all) {
      if (row.filled() == 0) continue;
      ++total;
      if (const size_t count = ++counts[row.cells.size()]; count >= rows) {
        rows = count;
        cells = row.cells.size();
      }
    }
  }
  size_t cells = 0;
  size_t rows = 0;
  size_t total = 0;
};

char FindDelimiter(absl::string_view text, char usual) {
  // Excel's hint.
  if (absl::StartsWith(text, "sep=") && absl::c_linear_search(kDelimiters, text[4])) return text[4];
  char best = usual;
  size_t best_rows = 0;
  for (const char delimiter : kDelimiters) {
    const std::vector<Row> rows =
        SplitRows(text, {delimiter, delimiter != '\t'}, kRowsToFindDelimiter);
    const Width width(rows);
    const bool plausible = width.cells > 1 && (delimiter == usual || 2 * width.rows > width.total);
    if (plausible && width.rows > best_rows) {
      best = delimiter;
      best_rows = width.rows;
    }
  }
  return best;
}

// TSV has no quoting by its standard, but spreadsheets add it. It counts if it is used, and well.
bool TabsAreQuoted(const Prefix& prefix) {
  const absl::string_view text = prefix.text;
  if (!absl::StartsWith(text, "\"") && !absl::StrContains(text, "\t\"") &&
      !absl::StrContains(text, "\n\"")) {
    return false;
  }
  const std::vector<Row> rows = SplitRows(text, {'\t', true});
  const Width plain(SplitRows(text, {'\t', false}));
  const bool cut_short = !prefix.whole_file && plain.rows < plain.total;
  return absl::c_all_of(rows, [&](const Row& row) {
    // Quotes that join rows which are whole without them are stray.
    const bool joins = absl::c_count(text.substr(row.begin, row.end - row.begin), '\n') > 1;
    if (joins && plain.rows == plain.total) return false;
    return row.ending == End::kRow || (row.ending == End::kUnclosedQuote && cut_short);
  });
}

// The index of the header, below any title and details of the export.
size_t FindHeader(Rows rows) {
  const size_t width = Width(rows).cells;
  const bool several_columns =
      width > 1 && absl::c_any_of(rows, [](const Row& row) { return row.filled() > 1; });
  size_t header = 0;
  for (size_t index = 0; index < std::min(rows.size() - 1, kMostTitleRows); ++index) {
    const Row& row = rows[index];
    const size_t filled = row.filled();
    if (filled == 0) {
      header = index + 1;
    } else if (filled == 1 && several_columns && !row.cells[0].empty()) {
      if (header == index) header = index + 1;
    } else if (row.cells.size() >= width && (2 * filled > width || row.cells[0].empty())) {
      break;
    }
  }
  return header;
}

absl::StatusOr<std::vector<std::string>> ReadNames(absl::string_view text, CsvDialect dialect) {
  std::vector<std::string> names;
  std::string storage;
  for (CsvScanner scanner(text, dialect); !scanner.done();) {
    const CsvScanner::Cell cell = scanner.Next();
    if (cell.end != End::kCell && cell.end != End::kRow) return QuoteError(cell.end);
    ASSIGN_OR_RETURN(names.emplace_back(), ReadText(Trim(CsvScanner::Unescape(cell, storage))));
  }
  return names;
}

std::vector<Sample> SamplesOf(Rows body, size_t columns) {
  std::vector<Sample> samples(columns);
  for (Sample& sample : samples) sample.reserve(body.size());
  for (const Row& row : body) {
    if (row.ending != End::kRow || row.cells.size() < columns) continue;
    for (size_t index = 0; index < columns; ++index) samples[index].push_back(row.cells[index]);
  }
  return samples;
}

// Whether the header is more likely a row of data: it has a number over every column of numbers,
// and they do not count up as years or indices do.
bool LooksLikeData(const std::vector<std::string>& names, std::span<const Sample> samples,
                   const CellRules& rules) {
  std::vector<double> numbers;
  for (size_t index = 0; index < names.size(); ++index) {
    if (const std::optional<double> number = ReadNumber(names[index], rules)) {
      numbers.push_back(*number);
    } else if (!IsMissingNumber(names[index], rules) &&
               GuessType(samples[index], rules) == ColumnType::kNumber) {
      return false;
    }
  }
  if (numbers.size() == 1) return numbers[0] != 0 || names.size() > 1;
  return absl::c_adjacent_find(numbers, [](double a, double b) { return b != a + 1; }) !=
         numbers.end();
}

// Sets the decimal mark from numbers that only one mark explains: "0,5" does, "1,234" does not.
absl::Status FindDecimalMark(const std::string& file, std::span<const Sample> samples,
                             const ColumnPlans& plans, char delimiter, CellRules& rules) {
  const CellRules point = {.decimal_mark = '.', .grouping = true};
  const CellRules comma = {.decimal_mark = ',', .grouping = true};
  size_t points = 0;
  size_t commas = 0;
  absl::string_view ambiguous;
  for (size_t index = 0; index < samples.size(); ++index) {
    if (plans[index].skipped || plans[index].type > ColumnType::kNumber) continue;
    size_t column_points = 0;
    size_t column_commas = 0;
    size_t words = 0;
    absl::string_view column_ambiguous;
    for (const absl::string_view cell : samples[index]) {
      if (IsMissingNumber(cell, rules)) continue;
      const std::optional<double> by_point = ReadNumber(cell, point);
      const std::optional<double> by_comma = ReadNumber(cell, comma);
      column_points += by_point && !by_comma ? 1 : 0;
      column_commas += by_comma && !by_point ? 1 : 0;
      words += !by_point && !by_comma ? 1 : 0;
      if (by_point && by_comma && *by_point != *by_comma) column_ambiguous = cell;
    }
    if (2 * words > samples[index].size()) continue;
    points += column_points;
    commas += column_commas;
    if (!column_ambiguous.empty()) ambiguous = column_ambiguous;
  }
  rules.decimal_mark = commas > points ? ',' : '.';
  rules.grouping = (commas == 0) != (points == 0);
  if (points + commas > 0 || ambiguous.empty() || delimiter != ';') return absl::OkStatus();
  return Invalid(file, ": ", Quoted(ambiguous), " could have decimals or thousands; say which ",
                 "mark is the decimal one with --decimal");
}

absl::Status CheckTypes(const std::string& file, const ColumnPlans& plans) {
  for (const ColumnPlan& plan : plans) {
    if (plan.skipped || plan.type <= ColumnType::kBytes) continue;
    return Invalid("column ", Quoted(plan.name), " is of type ", TypeName(*plan.type), ", which ",
                   file, " cannot hold; use JSON Lines");
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<TextLayout> InspectCsv(const Prefix& prefix, char usual_delimiter,
                                      const ReadOptions& options) {
  TextLayout layout = {.rules = {.missing = options.missing,
                                 .literal = options.literal,
                                 .date_order = options.date_order}};
  // Lines above a header that the user points at may be anything.
  const size_t skipped_lines = std::max<size_t>(1, options.header_line.value_or(1)) - 1;
  Prefix table = prefix;
  for (size_t line = 0; line < skipped_lines; ++line) {
    table.text.remove_prefix(table.text.find('\n') + 1);
  }
  if (Trim(table.text).empty()) return Invalid(prefix.file, " has no header in its first lines");

  CsvDialect dialect = {options.delimiter ? *options.delimiter
                                          : FindDelimiter(table.text, usual_delimiter)};
  dialect.quotes =
      options.quotes ? *options.quotes : dialect.delimiter != '\t' || TabsAreQuoted(table);
  const std::vector<Row> rows = SplitRows(table.text, dialect);
  const bool has_header = options.header_line != 0;
  const size_t first = options.header_line ? 0 : FindHeader(rows);
  const Row& header = rows[first];
  const std::string place = absl::StrCat(prefix.file, " line ", skipped_lines + header.line);
  const Rows body = Rows(rows).subspan(has_header ? first + 1 : 0);
  if (absl::c_any_of(Rows(rows).first(first), [](const Row& row) { return row.filled() > 0; })) {
    layout.notes.push_back(absl::StrCat("The header is ", place, ". --header-line changes this."));
  }

  std::vector<std::string> names(header.cells.size());
  if (has_header) {
    auto read = ReadNames(table.text.substr(header.begin, header.end - header.begin), dialect);
    RETURN_IF_ERROR(WithContext(place, read.status()));
    names = *std::move(read);
    layout.header = absl::StrJoin(names, "\n");
    layout.header_bytes = prefix.text.size() - table.text.size() + header.end;
  }
  // Separators at the ends of lines make no column.
  const auto unused = [&](size_t index) {
    return absl::c_all_of(body, [&](const Row& row) {
      return index >= row.cells.size() || row.cells[index].empty();
    });
  };
  const size_t padded_columns = std::max(names.size(), Width(body).cells);
  while (names.size() > 1 && names.back().empty() && unused(names.size() - 1)) names.pop_back();
  const std::vector<std::string> written_names = names;
  for (size_t index = 0; index < names.size(); ++index) {
    if (names[index].empty()) names[index] = absl::StrCat("column", index + 1);
  }

  const std::vector<Sample> samples = SamplesOf(body, names.size());
  if (!options.header_line && LooksLikeData(written_names, samples, layout.rules)) {
    return Invalid(place, " looks like data, not names; add --no-header, or --header-line ",
                   header.line, " if it is the header");
  }
  ASSIGN_OR_RETURN(layout.plans, PlanColumns(prefix.file, names, options));
  RETURN_IF_ERROR(CheckTypes(prefix.file, layout.plans));
  if (options.decimal_mark) {
    layout.rules.decimal_mark = *options.decimal_mark;
    layout.rules.grouping = true;
  } else if (dialect.delimiter != ',' || absl::StrContains(table.text, '"')) {
    RETURN_IF_ERROR(
        FindDecimalMark(prefix.file, samples, layout.plans, dialect.delimiter, layout.rules));
  }
  GuessTypes(samples, layout.rules, layout.plans, layout.notes);
  // If such a word comes before the end, it is a value like any other.
  const auto first_cells =
      std::span(samples[0])
          .first(samples[0].size() - (prefix.whole_file && !samples[0].empty() ? 1 : 0));
  const bool refuse_totals = names.size() > 2 && !options.keep_empty_rows &&
                             std::ranges::none_of(first_cells, IsTotalLabel) &&
                             absl::c_none_of(options.literal, IsTotalLabel);
  layout.format =
      std::make_unique<CsvFormat>(CsvFormat::Shape{.dialect = dialect,
                                                   .decimal_mark = layout.rules.decimal_mark,
                                                   .columns = names.size(),
                                                   .padded_columns = padded_columns,
                                                   .keep_empty_rows = options.keep_empty_rows,
                                                   .refuse_totals = refuse_totals});
  return layout;
}

}  // namespace learnd::client
