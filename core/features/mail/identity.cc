#include "core/features/mail/identity.h"

#include <openssl/sha.h>

#include <cstring>
#include <string>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"

namespace learnd {
namespace {

constexpr std::array kAuthorsHeaders = {"from", "to", "cc", "subject", "date", "message-id"};

void AppendLines(absl::string_view body, std::string& content) {
  for (body = absl::StripAsciiWhitespace(body); !body.empty();) {
    absl::string_view line = FirstLine(body);
    body.remove_prefix(line.size());
    const absl::string_view unquoted =
        line.substr(std::min(line.find_first_not_of('>'), line.size()));
    if (absl::StartsWith(unquoted, "From ")) line = unquoted;
    line = absl::StripTrailingAsciiWhitespace(line);
    content.append(line.data(), line.size()).push_back('\n');
  }
}

}  // namespace

MailIdentity Identify(const Entity& message) {
  std::string content;
  content.reserve(message.body.size() + 512);
  for (const char* name : kAuthorsHeaders) {
    for (const char byte : message.Header(name)) {
      if (!absl::ascii_isspace(byte)) content.push_back(byte);
    }
    content.push_back('\n');
  }
  AppendLines(message.body, content);
  std::array<unsigned char, SHA256_DIGEST_LENGTH> digest{};
  SHA256(reinterpret_cast<const unsigned char*>(content.data()), content.size(), digest.data());
  MailIdentity identity{};
  std::memcpy(identity.data(), digest.data(), sizeof(identity));
  return identity;
}

}  // namespace learnd
