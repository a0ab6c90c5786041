#pragma once

#include <fast_float/fast_float.h>

namespace learnd::client {

// Reads the number with which `text` begins and returns its end, or null if there is none. The
// text runs to a line feed before `end`, and has kPadding after that.
inline const char* ScanNumber(const char* text, const char* end, char decimal_mark, double& value) {
  const auto result = fast_float::from_chars_advanced(
      text, end, value, fast_float::parse_options(fast_float::chars_format::general, decimal_mark));
  return result.ec == std::errc() ? result.ptr : nullptr;
}

}  // namespace learnd::client
