#pragma once

#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"

// What the text of one cell means, in any format.

namespace learnd::client {

struct CellRules {
  char decimal_mark = '.';
  // The mark is certain, so the other of "." and "," may separate thousands.
  bool grouping = false;
  // As in ReadOptions.
  std::vector<std::string> missing;
  std::vector<std::string> literal;
  std::string date_order;
};

// Without the spaces, no-break spaces and NULs at its ends. The rest take trimmed cells.
absl::string_view Trim(absl::string_view cell);

// Whether `cell` stands for a missing value among words, as "NA" and "" do.
bool IsMissingWord(absl::string_view cell, const CellRules& rules);
// The same among numbers, where "none" and "-" do too.
bool IsMissingNumber(absl::string_view cell, const CellRules& rules);

std::optional<double> ReadNumber(absl::string_view cell, const CellRules& rules);
// Whether `cell` is digits dressed as an amount, as "$1,200" and "12%" are.
bool IsFormattedNumber(absl::string_view cell);

// `cell` in Unicode's composed form, so that equal text is equal bytes. Fails unless it is UTF-8.
absl::StatusOr<std::string> ReadText(absl::string_view cell);

}  // namespace learnd::client
