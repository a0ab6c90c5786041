#pragma once

#include <optional>

#include "absl/strings/string_view.h"

namespace learnd {

// A line of a header section, with the lines that continue it.
struct HeaderField {
  absl::string_view name;   // Empty if the line is not a header.
  absl::string_view value;  // Still folded and encoded, with no space at either end.
  absl::string_view bytes;  // All of it, through the last line end.
};

// Walks the lines of a message or MIME part up to the first empty one. Lines end in LF or CRLF.
class HeaderScanner {
 public:
  explicit HeaderScanner(absl::string_view entity) : rest_(entity) {}

  std::optional<HeaderField> Next();
  // What Next has not returned. After the last field, that starts with the empty line.
  absl::string_view rest() const { return rest_; }

 private:
  absl::string_view rest_;
};

// `text` through its first line feed, or all of it.
absl::string_view FirstLine(absl::string_view text);

// The "From " line that a mailbox puts before `message`, or nothing.
absl::string_view EnvelopeLine(absl::string_view message);

// Whether `name` is that of a header in which a spam filter gives its verdict.
bool IsVerdictHeader(absl::string_view name);

}  // namespace learnd
