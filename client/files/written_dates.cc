#include "client/files/written_dates.h"

#include <algorithm>
#include <array>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "core/data/dates.h"
#include "core/data/status.h"

namespace learnd::client {
namespace {

constexpr std::array<absl::string_view, 3> kOrders = {"dmy", "mdy", "ymd"};
constexpr size_t kLongestDate = 40;

// -1 unless `word` is one to four digits.
int NumberOf(absl::string_view word) {
  int value = 0;
  const bool digits = word.size() <= 4 && std::ranges::all_of(word, absl::ascii_isdigit);
  return digits && absl::SimpleAtoi(word, &value) ? value : -1;
}

// From 1; 0 unless `word` is the start of a month's English name.
int MonthOf(absl::string_view word) {
  constexpr std::array kMonths = {"january",   "february", "march",    "april",
                                  "may",       "june",     "july",     "august",
                                  "september", "october",  "november", "december"};
  for (size_t i = 0; i < kMonths.size() && word.size() >= 3; ++i) {
    if (absl::StartsWithIgnoreCase(kMonths[i], word)) return static_cast<int>(i) + 1;
  }
  return 0;
}

// `words` are hours, minutes, perhaps seconds, and perhaps AM or PM.
bool ReadClock(std::span<const absl::string_view> words, std::array<int, 3>& clock) {
  const bool afternoon = absl::EqualsIgnoreCase(words.back(), "pm");
  const bool of_twelve = afternoon || absl::EqualsIgnoreCase(words.back(), "am");
  if (of_twelve) words = words.first(words.size() - 1);
  if (words.size() < 2 || words.size() > 3) return false;
  std::ranges::transform(words, clock.begin(), NumberOf);
  if (std::ranges::min(clock) < 0 || (of_twelve && clock[0] > 12)) return false;
  if (of_twelve) clock[0] = clock[0] % 12 + (afternoon ? 12 : 0);
  return true;
}

// Empty if `cell` is no date in that order. A month's name, or a first part of four digits, leaves
// no doubt, and so fits every order.
std::string ReadInOrder(absl::string_view cell, absl::string_view order) {
  if (cell.size() > kLongestDate) return "";
  const std::vector<absl::string_view> words =
      absl::StrSplit(cell, absl::ByAnyChar("/.-, :"), absl::SkipEmpty());
  if (words.size() < 3 || cell.find(':') < static_cast<size_t>(words[2].data() - cell.data())) {
    return "";
  }
  const bool named = MonthOf(words[0]) + MonthOf(words[1]) > 0;
  if (named) order = MonthOf(words[0]) > 0 ? "mdy" : "dmy";
  if (words[0].size() == 4 && NumberOf(words[0]) >= 0) order = "ymd";
  const absl::string_view year_text = words[order.find('y')];
  const absl::string_view month_text = words[order.find('m')];
  // Short numbers with other marks between them are more often versions or codes.
  const char mark = *words[0].end();
  const bool short_year = year_text.size() == 2 && (named || mark == '/');
  if (!named && (*words[1].end() != mark || !absl::StrContains("/.-", mark))) return "";
  int year = NumberOf(year_text);
  if (short_year ? year < 0 : year < 1000) return "";
  if (short_year) year += year < 69 ? 2000 : 1900;
  std::array<int, 3> clock = {};
  const bool timed = words.size() > 3;
  if (timed && (!absl::StrContains(cell, ':') || !ReadClock(std::span(words).subspan(3), clock))) {
    return "";
  }
  const auto time = CheckedTime(year, named ? MonthOf(month_text) : NumberOf(month_text),
                                NumberOf(words[order.find('d')]), clock[0], clock[1], clock[2]);
  if (!time) return "";
  return timed ? absl::FormatCivilTime(*time) : absl::FormatCivilTime(absl::CivilDay(*time));
}

}  // namespace

absl::Status CheckDateOrder(absl::string_view order) {
  if (std::ranges::contains(kOrders, order)) return absl::OkStatus();
  return Invalid(Quoted(order), " is not one of ", QuotedList(kOrders));
}

std::vector<std::string> PossibleDateOrders(std::span<const absl::string_view> cells,
                                            const std::string& given) {
  std::array<size_t, kOrders.size()> fits = {};
  size_t others = 0;
  for (const absl::string_view cell : cells) {
    bool fitted = ParseIsoDate(cell).has_value();
    const bool iso = fitted;
    for (size_t i = 0; i < kOrders.size() && !iso; ++i) {
      if (ReadInOrder(cell, kOrders[i]).empty()) continue;
      ++fits[i];
      fitted = true;
    }
    if (!fitted && 10 * ++others > cells.size()) return {};
  }
  const size_t most = std::ranges::max(fits);
  if (most == 0) return {};
  if (!given.empty()) return {given};
  std::vector<std::string> orders;
  for (size_t i = 0; i < kOrders.size(); ++i) {
    if (fits[i] == most) orders.emplace_back(kOrders[i]);
  }
  return orders;
}

absl::StatusOr<std::string> ToIsoDate(absl::string_view cell, std::span<const std::string> orders) {
  if (ParseIsoDate(cell)) return std::string(cell);
  std::string iso;
  for (const std::string& order : orders) {
    const std::string reading = ReadInOrder(cell, order);
    if (!iso.empty() && !reading.empty() && reading != iso) {
      return Invalid(Quoted(cell), " could be ", iso, " or ", reading,
                     "; give the order of day, month and year with --dates dmy, mdy or ymd");
    }
    if (!reading.empty()) iso = reading;
  }
  if (!iso.empty()) return iso;
  return Invalid(Quoted(cell), " is not a date in the order ", orders[0],
                 "; correct it, list it with --missing, or give another order with --dates");
}

}  // namespace learnd::client
