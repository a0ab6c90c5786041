#include "client/files/csv_scanner.h"

#include "absl/strings/str_replace.h"

namespace learnd::client {
namespace {

constexpr size_t kNone = absl::string_view::npos;

// The quote mark that closes a cell whose text starts at `begin`.
size_t FindClosingQuote(absl::string_view text, size_t begin, bool& doubled) {
  size_t quote = text.find('"', begin);
  while (quote != kNone && quote + 1 < text.size() && text[quote + 1] == '"') {
    doubled = true;
    quote = text.find('"', quote + 2);
  }
  return quote;
}

}  // namespace

CsvScanner::Cell CsvScanner::NextQuoted(const char* begin) {
  const absl::string_view rest(begin, end_ - begin);
  Cell cell;
  const size_t close = FindClosingQuote(rest, 0, cell.has_doubled_quotes);
  if (close == kNone) {
    at_ = end_;
    return {.end = End::kUnclosedQuote};
  }
  cell.text = rest.substr(0, close);
  if (line_end_ <= at_) line_end_ = Find('\n', at_, end_);
  for (; line_end_ < begin + close; line_end_ = Find('\n', line_end_ + 1, end_)) ++inner_lines_;

  const char* after = begin + close + 1;
  while (*after != dialect_.delimiter && (*after == ' ' || *after == '\r')) ++after;
  if (*after != dialect_.delimiter) {
    cell.end = *after == '\n' ? End::kRow : End::kTextAfterQuote;
    after = line_end_;
  }
  at_ = after + 1;
  return cell;
}

absl::string_view CsvScanner::Unescape(const Cell& cell, std::string& storage) {
  if (!cell.has_doubled_quotes) return cell.text;
  storage = absl::StrReplaceAll(cell.text, {{"\"\"", "\""}});
  return storage;
}

size_t CsvScanner::WholeRows(absl::string_view text, CsvDialect dialect) {
  size_t whole = 0;
  // Each pass starts outside quotes, and takes in the text up to the next quote mark.
  for (size_t at = 0;;) {
    const size_t quote = dialect.quotes ? text.find('"', at) : kNone;
    const size_t line_end = text.substr(at, quote - at).rfind('\n');
    if (line_end != kNone) whole = at + line_end + 1;
    if (quote == kNone) return whole;

    size_t start = quote;
    while (start > 0 && text[start - 1] == ' ' && dialect.delimiter != ' ') --start;
    const bool opens =
        start == 0 || text[start - 1] == dialect.delimiter || text[start - 1] == '\n';
    bool doubled = false;
    const size_t close = opens ? FindClosingQuote(text, quote + 1, doubled) : quote;
    if (close == kNone) return whole;
    at = close + 1;
  }
}

}  // namespace learnd::client
