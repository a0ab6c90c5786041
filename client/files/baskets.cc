// Baskets: no header, and a line for each basket with its items as the cells of a CSV row.

#include "absl/algorithm/container.h"
#include "absl/strings/match.h"
#include "client/files/csv_format.h"
#include "client/files/formats.h"
#include "core/data/status.h"

namespace learnd::client {
namespace {

// The items of the row at which `scanner` stands. Spreadsheets pad short rows with empty cells.
absl::Status ReadItems(CsvScanner& scanner, std::vector<std::string>& items) {
  items.clear();
  std::string storage;
  for (CsvScanner::Cell cell; cell.end == CsvScanner::End::kCell;) {
    cell = scanner.Next();
    if (cell.end > CsvScanner::End::kRow) return QuoteError(cell.end);
    const absl::string_view item = Trim(CsvScanner::Unescape(cell, storage));
    if (!item.empty()) items.emplace_back(item);
  }
  return absl::OkStatus();
}

class BasketsFormat : public TextFormat {
 public:
  BasketsFormat(CsvDialect dialect, bool keep_empty_rows)
      : dialect_(dialect), keep_empty_rows_(keep_empty_rows) {}

  size_t WholeRows(absl::string_view text) const override {
    return CsvScanner::WholeRows(text, dialect_);
  }

  absl::Status Parse(absl::string_view text, BlockBuilder& block) const override {
    std::vector<std::string> items;
    std::vector<absl::string_view> views;
    for (CsvScanner scanner(text, dialect_); !scanner.done();) {
      const char* start = scanner.position();
      RETURN_IF_ERROR(ReadItems(scanner, items));
      if (items.empty() && !keep_empty_rows_) {
        block.SkipLine();
        continue;
      }
      views.assign(items.begin(), items.end());
      RETURN_IF_ERROR(block.columns()[0].SetList(block.row(), views));
      block.EndRow({start, static_cast<size_t>(scanner.position() - start - 1)},
                   1 + scanner.TakeInnerLines());
    }
    return absl::OkStatus();
  }

 private:
  CsvDialect dialect_;
  bool keep_empty_rows_;
};

// The length of the line such as "sep=;" with which a file may tell Excel its delimiter, or 0.
size_t HintBytes(absl::string_view text) {
  const absl::string_view line = text.substr(0, text.find('\n') + 1);
  return absl::StartsWith(line, "sep=") && line.size() >= 6 && line.size() <= 7 ? line.size() : 0;
}

// The delimiter that makes the most items. Spaces count only between whole numbers.
CsvDialect GuessDialect(absl::string_view text, const ReadOptions& options) {
  CsvDialect best = {options.delimiter.value_or(','), options.quotes.value_or(true)};
  if (options.delimiter) return best;
  if (HintBytes(text) > 0) return {text[4], best.quotes};
  if (text.find_first_not_of("0123456789 \r\n") == absl::string_view::npos) return {' ', false};
  size_t most = 0;
  std::vector<std::string> items;
  for (const char delimiter : {',', ';', '\t', '|'}) {
    size_t count = 0;
    CsvScanner scanner(text, {delimiter, best.quotes});
    while (!scanner.done()) count += ReadItems(scanner, items).ok() ? items.size() : 0;
    if (count > most) best.delimiter = delimiter;
    most = std::max(most, count);
  }
  return best;
}

}  // namespace

bool LooksLikeBaskets(const Prefix& prefix, const ReadOptions& options) {
  if (options.baskets_unless_named.empty() || prefix.text.empty()) return false;
  CsvScanner scanner(prefix.text.substr(HintBytes(prefix.text)),
                     GuessDialect(prefix.text, options));
  std::vector<std::string> first;
  while (first.empty() && !scanner.done()) ReadItems(scanner, first).IgnoreError();
  return !absl::c_all_of(options.baskets_unless_named, [&](const std::string& name) {
    return absl::c_any_of(first,
                          [&](const auto& cell) { return absl::EqualsIgnoreCase(cell, name); });
  });
}

absl::StatusOr<TextLayout> InspectBaskets(const Prefix& prefix, const ReadOptions& options) {
  const CsvDialect dialect = GuessDialect(prefix.text, options);
  TextLayout layout = {.format = std::make_unique<BasketsFormat>(dialect, options.keep_empty_rows),
                       .rules = {.missing = options.missing, .literal = options.literal},
                       .header_bytes = HintBytes(prefix.text)};
  const bool named = options.model && !options.model->required.empty();
  ASSIGN_OR_RETURN(
      layout.plans,
      PlanColumns(prefix.file, {named ? options.model->required[0].name : "items"}, options));
  layout.plans[0].type = ColumnType::kList;
  if (!options.format && !named) {
    layout.notes.emplace_back(
        "Read each line as a basket. For a table, name its columns with --role basket=COLUMN and "
        "--role item=COLUMN.");
  }
  return layout;
}

}  // namespace learnd::client
