#include "core/features/mail/header_scanner.h"

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"

namespace learnd {
namespace {

bool IsBlank(char byte) { return byte == ' ' || byte == '\t'; }

// RFC 5322's obsolete syntax, which mail readers honour, allows blanks before the colon.
void SplitAtColon(HeaderField& field) {
  const absl::string_view bytes = field.bytes;
  size_t end = 0;
  while (end < bytes.size() && bytes[end] > ' ' && bytes[end] <= '~' && bytes[end] != ':') ++end;
  size_t colon = end;
  while (colon < bytes.size() && IsBlank(bytes[colon])) ++colon;
  if (colon == bytes.size() || bytes[colon] != ':') return;
  field.name = bytes.substr(0, end);
  field.value = absl::StripAsciiWhitespace(bytes.substr(colon + 1));
}

}  // namespace

absl::string_view FirstLine(absl::string_view text) {
  const size_t end = text.find('\n');
  return end == absl::string_view::npos ? text : text.substr(0, end + 1);
}

std::optional<HeaderField> HeaderScanner::Next() {
  const absl::string_view first = FirstLine(rest_);
  if (first.empty() || first == "\n" || first == "\r\n") return std::nullopt;
  size_t end = first.size();
  while (end < rest_.size() && IsBlank(rest_[end])) end += FirstLine(rest_.substr(end)).size();
  HeaderField field{.bytes = rest_.substr(0, end)};
  rest_.remove_prefix(end);
  SplitAtColon(field);
  return field;
}

absl::string_view EnvelopeLine(absl::string_view message) {
  if (!absl::StartsWith(message, "From ")) return {};
  HeaderField first{.bytes = FirstLine(message)};
  SplitAtColon(first);
  return first.name.empty() && absl::EndsWith(first.bytes, "\n") ? first.bytes : "";
}

bool IsVerdictHeader(absl::string_view name) {
  return absl::StartsWithIgnoreCase(name, "x-spam-") || absl::EqualsIgnoreCase(name, "x-spam");
}

}  // namespace learnd
