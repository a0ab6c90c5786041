#include "proto/address.h"

#include <arpa/inet.h>

#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/strip.h"

namespace learnd {
namespace {

std::string WithoutBrackets(absl::string_view host) {
  return std::string(absl::StripSuffix(absl::StripPrefix(host, "["), "]"));
}

}  // namespace

std::optional<Address> ParseAddress(absl::string_view text) {
  const size_t colon = text.rfind(':');
  int port = 0;
  if (colon == absl::string_view::npos || colon == 0 ||
      !absl::SimpleAtoi(text.substr(colon + 1), &port) || port < 0 || port > UINT16_MAX) {
    return std::nullopt;
  }
  const absl::string_view host = text.substr(0, colon);
  if (absl::StrContains(host, ':') && !absl::StartsWith(host, "[")) return std::nullopt;
  return Address{WithoutBrackets(host), port};
}

bool IsLoopback(absl::string_view text) {
  const std::optional<Address> address = ParseAddress(text);
  const std::string host = address ? address->host : WithoutBrackets(text);
  if (in_addr v4{}; inet_pton(AF_INET, host.c_str(), &v4) == 1)
    return ntohl(v4.s_addr) >> 24 == IN_LOOPBACKNET;
  if (in6_addr v6{}; inet_pton(AF_INET6, host.c_str(), &v6) == 1) return IN6_IS_ADDR_LOOPBACK(&v6);
  return absl::EqualsIgnoreCase(host, "localhost");
}

}  // namespace learnd
