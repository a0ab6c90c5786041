#pragma once

#include <string>
#include <utility>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/string_view.h"

#define RETURN_IF_ERROR(expression)                           \
  do {                                                        \
    if (absl::Status failure = (expression); !failure.ok()) { \
      return failure;                                         \
    }                                                         \
  } while (false)

#define LEARND_JOIN_TOKENS(a, b) a##b
#define LEARND_JOIN(a, b) LEARND_JOIN_TOKENS(a, b)
// NOLINTBEGIN(bugprone-macro-parentheses): `target` may be a declaration.
#define LEARND_ASSIGN_OR_RETURN(result, target, ...)   \
  auto result = (__VA_ARGS__);                         \
  if (!result.ok()) return std::move(result).status(); \
  target = *std::move(result)
// NOLINTEND(bugprone-macro-parentheses)
#define ASSIGN_OR_RETURN(target, ...) \
  LEARND_ASSIGN_OR_RETURN(LEARND_JOIN(result_, __COUNTER__), target, __VA_ARGS__)

// Aborts on a broken invariant. Never for anything that input can cause.
#define LEARND_CHECK(condition) \
  ((condition) ? void() : ::learnd::AbortOnBrokenInvariant(#condition, __FILE__, __LINE__))

namespace learnd {

[[noreturn]] void AbortOnBrokenInvariant(const char* condition, const char* file, int line);

template <class... Parts>
absl::Status Invalid(const Parts&... parts) {
  return absl::InvalidArgumentError(absl::StrCat(parts...));
}

// `status` with "context: " before its message. OK stays OK.
absl::Status WithContext(absl::string_view context, const absl::Status& status);

// A user's text for a message: in double quotes, control characters escaped, long text cut.
std::string Quoted(absl::string_view text);

// The first few of `texts`, quoted and joined by commas, with a count of the rest.
template <class Texts>
std::string QuotedList(const Texts& texts, size_t most = 12) {
  std::string list;
  size_t count = 0;
  for (const auto& text : texts) {
    if (count++ < most) absl::StrAppend(&list, list.empty() ? "" : ", ", Quoted(text));
  }
  if (count > most) absl::StrAppend(&list, " and ", count - most, " more");
  return list;
}

}  // namespace learnd
