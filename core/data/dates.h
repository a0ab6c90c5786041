#pragma once

#include <optional>

#include "absl/time/civil_time.h"
#include "core/data/column.h"

// Dates travel as ISO 8601 text, in category or text columns.

namespace learnd {

struct Date {
  absl::CivilSecond local;  // As written.
  int offset_minutes = 0;   // Ahead of UTC.
  bool has_time = false;
};

// Nothing if there is no such day or time.
std::optional<absl::CivilSecond> CheckedTime(int year, int month, int day, int hour, int minute,
                                             int second);

// "2024-01-31", perhaps with "T" or a space, "13:05", ":59", a fraction, and "Z" or an offset.
std::optional<Date> ParseIsoDate(absl::string_view text);

// Whether nine in ten of its first values are such dates.
bool HasDates(const Column& column);

}  // namespace learnd
