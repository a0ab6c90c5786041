#pragma once

#include <array>

#include "server/app/access.h"

// The file of tokens. It holds their digests, so reading it lets nobody in. Each line is
//   NAME sha256:HEX RIGHT[,RIGHT]... [PATTERN[,PATTERN]...]
// and "#" starts a comment.

namespace learnd {

using TokenDigest = std::array<unsigned char, 32>;

struct StoredToken {
  TokenDigest digest;
  Grant grant;
};

TokenDigest DigestOf(absl::string_view token);

// "predict", "update", "train" or "admin".
absl::string_view RightName(Need right);

// Errors name `path` and the line, and quote nothing, lest a token was pasted there.
absl::StatusOr<std::vector<StoredToken>> ParseTokens(absl::string_view text,
                                                     const std::string& path);

// 256 random bits, as text.
std::string MakeToken();

// Adds a line for `token`, creating the file if need be. `rights` and `patterns` are as in a line.
absl::Status AddToken(const std::string& path, absl::string_view token, const std::string& name,
                      const std::string& rights, const std::string& patterns);
absl::Status RevokeToken(const std::string& path, const std::string& name);

}  // namespace learnd
