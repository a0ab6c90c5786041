#pragma once

#include <string>

#include "absl/strings/string_view.h"

namespace learnd {

bool IsAscii(absl::string_view text);

// `text` with accents composed (NFC) and no-break spaces made plain, so that what looks the same is
// the same bytes. Bytes that are not UTF-8 stay as they are.
std::string Composed(std::string text);

// What is left when letter case, the width of letters and a final full stop are ignored too.
std::string LooseSpelling(absl::string_view text);

}  // namespace learnd
