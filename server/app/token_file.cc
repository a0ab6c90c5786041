#include "server/app/token_file.h"

#include <openssl/evp.h>
#include <openssl/rand.h>

#include <algorithm>

#include "absl/container/flat_hash_set.h"
#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/match.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "core/data/status.h"
#include "server/app/names.h"
#include "server/runtime/private_file.h"

namespace learnd {
namespace {

constexpr absl::string_view kDigestPrefix = "sha256:";
constexpr absl::string_view kByteOrderMark = "\xEF\xBB\xBF";
constexpr std::pair<Need, absl::string_view> kRights[] = {{Need::kPredict, "predict"},
                                                          {Need::kUpdate, "update"},
                                                          {Need::kTrain, "train"},
                                                          {Need::kAdmin, "admin"}};

absl::string_view AsText(const TokenDigest& bytes) {
  return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

std::vector<absl::string_view> Words(absl::string_view line) {
  line = absl::StripPrefix(line, kByteOrderMark);
  return absl::StrSplit(line.substr(0, line.find('#')), absl::ByAnyChar(" \t\r"),
                        absl::SkipEmpty());
}

absl::StatusOr<StoredToken> ParseLine(const std::vector<absl::string_view>& words) {
  if (words.size() < 3 || words.size() > 4)
    return Invalid("expected NAME sha256:HEX RIGHTS [MODELS], as `learnd token add` writes");
  StoredToken token{.grant = {.name = std::string(words[0])}};
  if (!CheckName("a token", words[0]).ok())
    return Invalid("a token's name has letters, digits, dots, hyphens and underscores");

  absl::string_view hex = words[1];
  if (!absl::ConsumePrefix(&hex, kDigestPrefix) || hex.size() != 2 * token.digest.size() ||
      !std::ranges::all_of(hex, absl::ascii_isxdigit)) {
    return Invalid("the second word must be sha256: and the 64 hex digits of the token's digest");
  }
  std::ranges::copy(absl::HexStringToBytes(hex), token.digest.begin());
  if (token.digest == DigestOf("")) return Invalid("this is the digest of an empty token");

  for (const absl::string_view word : absl::StrSplit(words[2], ',')) {
    const auto* right = std::ranges::find(kRights, word, [](auto& pair) { return pair.second; });
    if (right == std::end(kRights))
      return Invalid("the rights are predict, update, train and admin, joined by commas alone");
    token.grant.rights.push_back(right->first);
  }
  if (words.size() == 3 || words[3] == "*") return token;
  for (const absl::string_view pattern : absl::StrSplit(words[3], ',')) {
    if (!CheckName("a model", absl::StripSuffix(pattern, "*")).ok())
      return Invalid("the models are names, which may end in *, joined by commas alone");
    token.grant.patterns.emplace_back(pattern);
  }
  return token;
}

}  // namespace

TokenDigest DigestOf(absl::string_view token) {
  // Looking the algorithm up for each call would take longer than hashing.
  static const EVP_MD* const sha256 = EVP_MD_fetch(nullptr, "SHA256", nullptr);
  TokenDigest digest;
  LEARND_CHECK(EVP_Digest(token.data(), token.size(), digest.data(), nullptr, sha256, nullptr));
  return digest;
}

absl::string_view RightName(Need right) {
  for (const auto& [need, name] : kRights) {
    if (need == right) return name;
  }
  return "";
}

absl::StatusOr<std::vector<StoredToken>> ParseTokens(absl::string_view text,
                                                     const std::string& path) {
  if (absl::StrContains(text, '\0'))
    return Invalid(path, " has zero bytes, as UTF-16 does; save it as UTF-8");
  std::vector<StoredToken> tokens;
  absl::flat_hash_set<std::string> names;
  absl::flat_hash_set<TokenDigest> digests;
  size_t number = 0;
  for (const absl::string_view line : absl::StrSplit(text, '\n')) {
    ++number;
    const std::vector<absl::string_view> words = Words(line);
    if (words.empty()) continue;
    absl::StatusOr<StoredToken> token = ParseLine(words);
    if (token.ok() && !(names.emplace(words[0]).second && digests.insert(token->digest).second))
      token = Invalid("an earlier line has the same name or token");
    RETURN_IF_ERROR(WithContext(absl::StrCat(path, " line ", number), token.status()));
    tokens.push_back(*std::move(token));
  }
  return tokens;
}

std::string MakeToken() {
  TokenDigest bits;
  LEARND_CHECK(RAND_bytes(bits.data(), bits.size()) == 1);
  return "learnd_" + absl::WebSafeBase64Escape(AsText(bits));
}

absl::Status AddToken(const std::string& path, absl::string_view token, const std::string& name,
                      const std::string& rights, const std::string& patterns) {
  const std::string digest =
      absl::StrCat(kDigestPrefix, absl::BytesToHexString(AsText(DigestOf(token))));
  RETURN_IF_ERROR(ParseLine({name, digest, rights, patterns}).status());
  return EditPrivateFile(path, [&](std::string& text) -> absl::Status {
    ASSIGN_OR_RETURN(const std::vector<StoredToken> tokens, ParseTokens(text, path));
    if (std::ranges::any_of(tokens, [&](const auto& other) { return other.grant.name == name; }))
      return Invalid(path, " has a token ", Quoted(name), "; revoke it, or choose another name");
    if (!text.empty() && text.back() != '\n') text += '\n';
    absl::StrAppend(&text, name, " ", digest, " ", rights, " ", patterns, "\n");
    return absl::OkStatus();
  });
}

absl::Status RevokeToken(const std::string& path, const std::string& name) {
  RETURN_IF_ERROR(ReadPrivateFile(path).status());  // Editing would create it.
  return EditPrivateFile(path, [&](std::string& text) -> absl::Status {
    std::string kept;
    bool found = false;
    for (const absl::string_view line : absl::StrSplit(absl::StripSuffix(text, "\n"), '\n')) {
      const std::vector<absl::string_view> words = Words(line);
      const bool revoked = !words.empty() && words[0] == name;
      if (!revoked) absl::StrAppend(&kept, line, "\n");
      found |= revoked;
    }
    if (!found) return absl::NotFoundError(absl::StrCat(path, " has no token ", Quoted(name)));
    // A server would not read a file with a bad line, and so would go on taking the token.
    RETURN_IF_ERROR(ParseTokens(kept, path).status());
    text = std::move(kept);
    return absl::OkStatus();
  });
}

}  // namespace learnd
