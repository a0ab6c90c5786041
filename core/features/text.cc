#include "core/features/text.h"

#include <unicode/uchar.h>
#include <unicode/utf8.h>

#include <array>
#include <string>

#include "absl/strings/ascii.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

namespace learnd {
namespace {

enum class Character : uint8_t { kSeparator, kWordPart, kUnspaced, kSymbol, kInvisible };

Character Classify(UChar32 code) {
  if (code < 0) return Character::kSeparator;  // Not UTF-8.
  if (code < 0x80) {
    if (absl::ascii_isalnum(code)) return Character::kWordPart;
    return code == '$' ? Character::kSymbol : Character::kSeparator;
  }
  if (u_hasBinaryProperty(code, UCHAR_DEFAULT_IGNORABLE_CODE_POINT)) return Character::kInvisible;
  const uint32_t category = U_GET_GC_MASK(code);
  if ((category & (U_GC_SC_MASK | U_GC_SO_MASK)) != 0) return Character::kSymbol;
  if ((category & (U_GC_L_MASK | U_GC_M_MASK | U_GC_N_MASK)) == 0) return Character::kSeparator;
  switch (u_getIntPropertyValue(code, UCHAR_LINE_BREAK)) {
    case U_LB_IDEOGRAPHIC:
    case U_LB_CONDITIONAL_JAPANESE_STARTER:
    case U_LB_COMPLEX_CONTEXT:
      return Character::kUnspaced;
    default:
      return Character::kWordPart;
  }
}

void AppendFolded(UChar32 code, std::string& word) {
  if (code < 0x80) {
    word.push_back(absl::ascii_tolower(code));
    return;
  }
  std::array<char, U8_MAX_LENGTH> bytes{};
  size_t size = 0;
  U8_APPEND_UNSAFE(bytes, size, u_foldCase(code, U_FOLD_CASE_DEFAULT));
  word.append(bytes.data(), size);
}

}  // namespace

uint64_t StableHash(absl::string_view bytes, uint64_t seed) {
  return XXH3_64bits_withSeed(bytes.data(), bytes.size(), seed);
}

// A word is a run of letters, marks and digits. A currency sign or pictograph is a word by itself.
// Where words are not spaced, each character is a token and so is each pair of neighbours.
void HashWords(absl::string_view text, uint64_t seed, std::vector<uint32_t>& hashes) {
  const auto add = [&](absl::string_view token) {
    hashes.push_back(static_cast<uint32_t>(StableHash(token, seed)));
  };
  std::string word;
  absl::string_view previous_unspaced;
  for (size_t end = 0; end < text.size();) {
    const size_t begin = end;
    UChar32 code = 0;
    U8_NEXT(text.data(), end, text.size(), code);
    const Character kind = Classify(code);
    if (kind == Character::kInvisible) continue;
    const absl::string_view character = text.substr(begin, end - begin);
    if (kind == Character::kWordPart) {
      AppendFolded(code, word);
    } else if (!word.empty()) {
      add(word);
      word.clear();
    }
    if (kind == Character::kSymbol || kind == Character::kUnspaced) add(character);
    if (kind == Character::kUnspaced && !previous_unspaced.empty()) {
      add(std::string(previous_unspaced).append(character.data(), character.size()));
    }
    previous_unspaced = kind == Character::kUnspaced ? character : absl::string_view();
  }
  if (!word.empty()) add(word);
}

}  // namespace learnd
