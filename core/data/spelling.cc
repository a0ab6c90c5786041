#include "core/data/spelling.h"

#include <unicode/bytestream.h>
#include <unicode/normalizer2.h>

#include "absl/strings/str_replace.h"
#include "absl/strings/strip.h"
#include "core/data/status.h"

namespace learnd {
namespace {

std::string Normalize(absl::string_view text, const icu::Normalizer2* (*form)(UErrorCode&)) {
  UErrorCode error = U_ZERO_ERROR;
  const icu::Normalizer2* normalizer = form(error);
  LEARND_CHECK(U_SUCCESS(error));
  const auto size = static_cast<int32_t>(text.size());
  std::string normal;
  icu::StringByteSink<std::string> sink(&normal, size);
  normalizer->normalizeUTF8(0, {text.data(), size}, sink, nullptr, error);
  LEARND_CHECK(U_SUCCESS(error));
  return normal;
}

}  // namespace

bool IsAscii(absl::string_view text) {
  unsigned char bits = 0;
  for (const char byte : text) bits |= byte;
  return bits < 0x80;
}

std::string Composed(std::string text) {
  if (IsAscii(text)) return text;
  return absl::StrReplaceAll(Normalize(text, icu::Normalizer2::getNFCInstance), {{"\u00A0", " "}});
}

std::string LooseSpelling(absl::string_view text) {
  if (text.size() > 1) absl::ConsumeSuffix(&text, ".");
  return Normalize(text, icu::Normalizer2::getNFKCCasefoldInstance);
}

}  // namespace learnd
