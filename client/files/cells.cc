#include "client/files/cells.h"

#include <simdjson.h>

#include <algorithm>

#include "absl/algorithm/container.h"
#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/strip.h"
#include "client/files/plain_number.h"
#include "core/data/spelling.h"
#include "core/data/status.h"

namespace learnd::client {
namespace {

constexpr absl::string_view kNoBreakSpace = "\xC2\xA0";
constexpr absl::string_view kMissingWords[] = {"?",    "NA",  "N/A", "n/a",  "#N/A", "<NA>",
                                               "NULL", "NaN", "nan", "null", "\\N"};
constexpr absl::string_view kMissingNumbers[] = {"none", "nil", "missing", "n.a.", "-",
                                                 "--",   ".",   "–",       "—"};
constexpr absl::string_view kUnits[] = {"$", "€", "£", "¥", "%"};

bool IsBlank(char byte) { return byte == ' ' || byte == '\0' || (byte >= '\t' && byte <= '\r'); }

std::optional<double> ReadPlainNumber(absl::string_view cell, char decimal_mark) {
  double value = 0;
  if (cell.empty() || ScanAnyNumber(cell.begin(), cell.end(), decimal_mark, value) != cell.end())
    return std::nullopt;
  return value;
}

// Reads "12,345,678.9": groups of three digits after one of up to three.
std::optional<double> ReadGroupedNumber(absl::string_view cell, char decimal_mark) {
  const char separator = decimal_mark == '.' ? ',' : '.';
  std::string plain = absl::ConsumePrefix(&cell, "-") ? "-" : "";
  const absl::string_view whole = cell.substr(0, cell.find(decimal_mark));
  if (whole.size() % 4 == 0 || whole.front() == '0') return std::nullopt;
  for (size_t index = 0; index < whole.size(); ++index) {
    const bool separates = (whole.size() - index) % 4 == 0;
    if (separates ? whole[index] != separator : !absl::ascii_isdigit(whole[index])) {
      return std::nullopt;
    }
    if (!separates) plain += whole[index];
  }
  absl::StrAppend(&plain, cell.substr(whole.size()));
  return ReadPlainNumber(plain, decimal_mark);
}

}  // namespace

absl::string_view Trim(absl::string_view cell) {
  do {
    while (!cell.empty() && IsBlank(cell.front())) cell.remove_prefix(1);
  } while (absl::ConsumePrefix(&cell, kNoBreakSpace));
  do {
    while (!cell.empty() && IsBlank(cell.back())) cell.remove_suffix(1);
  } while (absl::ConsumeSuffix(&cell, kNoBreakSpace));
  return cell;
}

bool IsMissingWord(absl::string_view cell, const CellRules& rules) {
  if (cell.empty() || absl::c_linear_search(rules.missing, cell)) return true;
  return cell.size() <= 4 && absl::c_linear_search(kMissingWords, cell) &&
         !absl::c_linear_search(rules.literal, cell);
}

bool IsMissingNumber(absl::string_view cell, const CellRules& rules) {
  if (cell.empty() || absl::c_linear_search(rules.missing, cell)) return true;
  if (absl::ascii_isdigit(cell.back()) || absl::c_linear_search(rules.literal, cell)) return false;
  const auto matches = [cell](absl::string_view word) {
    return absl::EqualsIgnoreCase(cell, word);
  };
  return absl::c_any_of(kMissingWords, matches) || absl::c_any_of(kMissingNumbers, matches);
}

std::optional<double> ReadNumber(absl::string_view cell, const CellRules& rules) {
  if (!absl::StartsWith(cell, "+-")) absl::ConsumePrefix(&cell, "+");
  const std::optional<double> value = ReadPlainNumber(cell, rules.decimal_mark);
  if (value || cell.empty() || !absl::ascii_isdigit(cell.back())) return value;
  if (rules.grouping) {
    if (const auto grouped = ReadGroupedNumber(cell, rules.decimal_mark)) return grouped;
  }
  // These separate thousands whichever the decimal mark is.
  const absl::string_view separator = rules.decimal_mark == '.' ? "," : ".";
  if (absl::StrContains(cell, separator)) return std::nullopt;
  return ReadGroupedNumber(
      absl::StrReplaceAll(
          cell,
          {{" ", separator}, {kNoBreakSpace, separator}, {"\u202F", separator}, {"'", separator}}),
      rules.decimal_mark);
}

bool IsFormattedNumber(absl::string_view cell) {
  absl::ConsumePrefix(&cell, "-");
  const bool has_unit = absl::c_any_of(kUnits, [&cell](absl::string_view unit) {
    return absl::ConsumePrefix(&cell, unit) || absl::ConsumeSuffix(&cell, unit);
  });
  cell = Trim(cell);
  if (cell.empty() || !absl::ascii_isdigit(cell.back())) return false;
  return (has_unit && ReadPlainNumber(cell, '.')) || ReadPlainNumber(cell, ',') ||
         ReadGroupedNumber(cell, '.') ||
         (absl::StrContains(cell, ',') && ReadGroupedNumber(cell, ','));
}

absl::StatusOr<std::string> ReadText(absl::string_view cell) {
  if (IsAscii(cell)) return std::string(cell);
  if (!simdjson::validate_utf8(cell.data(), cell.size())) {
    return Invalid(
        "the text is not UTF-8; name the file's encoding, as in --encoding windows-1252");
  }
  return Composed(std::string(cell));
}

}  // namespace learnd::client
