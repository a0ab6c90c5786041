#pragma once

#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"

// Dates as people write them, such as 31/01/2024 or "Jan 31, 2024 1:05 PM", turned into ISO 8601.

namespace learnd::client {

// An order is "dmy", "mdy" or "ymd".
absl::Status CheckDateOrder(absl::string_view order);

// The orders that explain the most of `cells`, or `given` if that is not empty. None unless nine in
// ten are dates, and some of those are not in ISO's form.
std::vector<std::string> PossibleDateOrders(std::span<const absl::string_view> cells,
                                            const std::string& given);

// Fails unless the `orders` that fit `cell` agree.
absl::StatusOr<std::string> ToIsoDate(absl::string_view cell, std::span<const std::string> orders);

}  // namespace learnd::client
