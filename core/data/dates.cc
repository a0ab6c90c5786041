#include "core/data/dates.h"

#include "absl/strings/ascii.h"
#include "absl/strings/strip.h"

namespace learnd {
namespace {

// Consumes `before` and then exactly `count` digits, or nothing.
bool Take(absl::string_view& text, absl::string_view before, size_t count, int& value) {
  absl::string_view rest = text;
  if (!absl::ConsumePrefix(&rest, before) || rest.size() < count) return false;
  int number = 0;
  for (const char digit : rest.substr(0, count)) {
    if (!absl::ascii_isdigit(digit)) return false;
    number = 10 * number + digit - '0';
  }
  value = number;
  text = rest.substr(count);
  return true;
}

void TakeZone(absl::string_view& text, int& offset_minutes) {
  if (absl::ConsumePrefix(&text, "Z") || absl::ConsumePrefix(&text, " UTC")) return;
  const int sign = text.substr(0, 1) == "-" ? -1 : 1;
  int hours = 0;
  int minutes = 0;
  if (!Take(text, sign < 0 ? "-" : "+", 2, hours)) return;
  if (!Take(text, ":", 2, minutes)) Take(text, "", 2, minutes);
  offset_minutes = sign * (60 * hours + minutes);
}

}  // namespace

std::optional<absl::CivilSecond> CheckedTime(int year, int month, int day, int hour, int minute,
                                             int second) {
  constexpr int kLeapSecond = 60;
  const absl::CivilSecond time(year, month, day, hour, minute, second == kLeapSecond ? 59 : second);
  const bool normal =
      time.month() == month && time.day() == day && time.hour() == hour && time.minute() == minute;
  return normal ? std::optional(time) : std::nullopt;
}

std::optional<Date> ParseIsoDate(absl::string_view text) {
  std::array<int, 6> parts = {};
  auto& [year, month, day, hour, minute, second] = parts;
  if (!Take(text, "", 4, year) || !Take(text, "-", 2, month) || !Take(text, "-", 2, day)) {
    return std::nullopt;
  }
  Date date = {.has_time = Take(text, "T", 2, hour) || Take(text, " ", 2, hour)};
  if (date.has_time) {
    if (!Take(text, ":", 2, minute)) return std::nullopt;
    int digit = 0;
    bool fraction = Take(text, ":", 2, second) && Take(text, ".", 1, digit);
    while (fraction) fraction = Take(text, "", 1, digit);
    TakeZone(text, date.offset_minutes);
  }
  const auto local = CheckedTime(year, month, day, hour, minute, second);
  if (!text.empty() || !local) return std::nullopt;
  date.local = *local;
  return date;
}

bool HasDates(const Column& column) {
  constexpr size_t kValuesJudged = 200;
  if (column.type() != ColumnType::kCategory && column.type() != ColumnType::kText) return false;
  size_t dates = 0;
  size_t others = 0;
  for (size_t row = 0; row < column.rows() && dates + others < kValuesJudged; ++row) {
    if (column.missing(row)) continue;
    ++(ParseIsoDate(column.text(row)) ? dates : others);
    if (10 * others > kValuesJudged) return false;
  }
  return dates > 0 && dates >= 9 * others;
}

}  // namespace learnd
