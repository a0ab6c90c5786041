#pragma once

#include <optional>
#include <string>

#include "absl/strings/string_view.h"

// Network addresses, which the server and its clients must judge alike.

namespace learnd {

struct Address {
  std::string host;  // With no brackets.
  int port = 0;
};

// Reads HOST:PORT or [HOST]:PORT.
std::optional<Address> ParseAddress(absl::string_view text);

// Whether `text`, a host with or without a port, is "localhost" or a literal loopback address.
// Names are not looked up, since what they mean can change.
bool IsLoopback(absl::string_view text);

}  // namespace learnd
