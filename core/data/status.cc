#include "core/data/status.h"

#include <cstdio>
#include <cstdlib>

#include "absl/strings/escaping.h"

namespace learnd {

void AbortOnBrokenInvariant(const char* condition, const char* file, int line) {
  std::fprintf(stderr, "%s:%d: broken invariant: %s\n", file, line, condition);
  std::abort();
}

absl::Status WithContext(absl::string_view context, const absl::Status& status) {
  if (status.ok()) return status;
  return {status.code(), absl::StrCat(context, ": ", status.message())};
}

std::string Quoted(absl::string_view text) {
  constexpr size_t kMostBytes = 80;
  size_t length = std::min(text.size(), kMostBytes);
  while (length > 0 && length < text.size() && (text[length] & 0xC0) == 0x80) --length;
  return absl::StrCat("\"", absl::Utf8SafeCEscape(text.substr(0, length)),
                      length < text.size() ? "...\"" : "\"");
}

}  // namespace learnd
