#pragma once

#include <cstdint>
#include <cstring>
#include <string>
#include <utility>

#include "absl/strings/string_view.h"

namespace learnd::client {

struct CsvDialect {
  char delimiter = ',';
  bool quotes = true;  // As in RFC 4180. Otherwise a quote mark is an ordinary character.
};

// Splits text that ends in a line feed into cells. A quote mark opens a quoted cell only at the
// cell's start, after any spaces.
class CsvScanner {
 public:
  enum class End : uint8_t { kCell, kRow, kUnclosedQuote, kTextAfterQuote };
  struct Cell {
    absl::string_view text;  // Inside its quotes, if any.
    End end = End::kCell;
    bool has_doubled_quotes = false;
  };

  CsvScanner(absl::string_view text, CsvDialect dialect)
      : at_(text.begin()), end_(text.end()), line_end_(text.begin()), dialect_(dialect) {}

  bool done() const { return at_ == end_; }
  const char* position() const { return at_; }
  // Moves forward to the start of a cell.
  void Seek(const char* position) { at_ = position; }
  // The line feeds inside quoted cells since the last call.
  size_t TakeInnerLines() { return std::exchange(inner_lines_, 0); }

  Cell Next() {
    if (dialect_.quotes) {
      const char* first = at_;
      while (*first == ' ' && dialect_.delimiter != ' ') ++first;
      if (*first == '"') return NextQuoted(first + 1);
    }
    if (line_end_ <= at_) line_end_ = Find('\n', at_, end_);
    const char* stop = Find(dialect_.delimiter, at_, line_end_);
    const Cell cell = {{at_, static_cast<size_t>(stop - at_)},
                       stop == line_end_ ? End::kRow : End::kCell};
    at_ = stop + 1;
    return cell;
  }

  // The text of `cell` with its quotes undoubled, perhaps kept in `storage`.
  static absl::string_view Unescape(const Cell& cell, std::string& storage);
  // The length of the whole rows with which `text` begins. It need not end in a line feed.
  static size_t WholeRows(absl::string_view text, CsvDialect dialect);

 private:
  static const char* Find(char byte, const char* begin, const char* end) {
    const void* found = std::memchr(begin, byte, end - begin);
    return found != nullptr ? static_cast<const char*>(found) : end;
  }
  Cell NextQuoted(const char* begin);

  const char* at_;
  const char* end_;
  const char* line_end_;
  CsvDialect dialect_;
  size_t inner_lines_ = 0;
};

}  // namespace learnd::client
