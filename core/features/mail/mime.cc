#include "core/features/mail/mime.h"

#include <gmime/gmime.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <memory>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "core/data/spelling.h"

namespace learnd {
namespace {

constexpr int kMostParts = 200;
constexpr int kMostDepth = 16;
constexpr size_t kMostBodyBytes = 8 << 20;
constexpr size_t kLongestParameters = 1000;
// Quoted-printable spends three bytes on one, and a little more on line ends.
constexpr size_t kMostExpansion = 4;

template <class T>
using Object = std::unique_ptr<T, decltype(&g_object_unref)>;
using GlibText = std::unique_ptr<char, decltype(&g_free)>;

// Shared and never changed. Asking for them starts GMime.
GMimeParserOptions* Options() {
  static GMimeParserOptions* const options = [] {
    g_mime_init();
    return g_mime_parser_options_get_default();
  }();
  return options;
}

std::string Parameters(const Entity& entity, absl::string_view header) {
  Options();
  const std::string value(entity.Header(header).substr(0, kLongestParameters));
  return GlibText(g_mime_utils_header_unfold(value.c_str()), g_free).get();
}

absl::string_view OrEmpty(const char* text) { return text == nullptr ? "" : text; }

// Fills in what Content-Type and Content-Disposition say, and returns the boundary.
std::string ReadContentHeaders(const Entity& entity, MimeLeaf& leaf) {
  std::string boundary;
  leaf.type = "text/plain";
  if (const std::string text = Parameters(entity, "content-type"); absl::StrContains(text, '/')) {
    const Object<GMimeContentType> type(g_mime_content_type_parse(Options(), text.c_str()),
                                        g_object_unref);
    leaf.type = absl::AsciiStrToLower(
        GlibText(g_mime_content_type_get_mime_type(type.get()), g_free).get());
    const auto parameter = [&](const char* name) {
      return std::string(OrEmpty(g_mime_content_type_get_parameter(type.get(), name)));
    };
    leaf.charset = parameter("charset");
    leaf.file_name = parameter("name");
    boundary = parameter("boundary");
  }
  if (const std::string text = Parameters(entity, "content-disposition");
      absl::StrContains(text, '=')) {
    const Object<GMimeContentDisposition> disposition(
        g_mime_content_disposition_parse(Options(), text.c_str()), g_object_unref);
    if (const char* name = g_mime_content_disposition_get_parameter(disposition.get(), "filename"))
      leaf.file_name = name;
  }
  return boundary;
}

// The bytes between the delimiter lines (RFC 2046, 5.1.1). The last part need not be closed.
std::vector<absl::string_view> SplitParts(absl::string_view body, absl::string_view boundary) {
  const std::string delimiter = absl::StrCat("--", boundary);
  std::vector<absl::string_view> parts;
  for (size_t from = 0; parts.size() <= kMostParts;) {
    const void* found =
        memmem(body.data() + from, body.size() - from, delimiter.data(), delimiter.size());
    if (found == nullptr) break;
    const size_t at = static_cast<const char*>(found) - body.data();
    const absl::string_view tail = FirstLine(body.substr(at + delimiter.size()));
    from = at + delimiter.size() + tail.size();
    const absl::string_view mark = absl::StripTrailingAsciiWhitespace(tail);
    if ((at > 0 && body[at - 1] != '\n') || (!mark.empty() && mark != "--")) continue;
    if (!parts.empty()) parts.back().remove_suffix(body.size() - at);
    if (mark == "--") break;
    parts.push_back(body.substr(from));
  }
  return parts;
}

void Walk(const Entity& entity, int depth, int& parts_left,
          absl::FunctionRef<void(const MimeLeaf&)> visit) {
  MimeLeaf leaf{.transfer_encoding = entity.Header("content-transfer-encoding"),
                .body = entity.body.substr(0, kMostBodyBytes)};
  const std::string boundary = ReadContentHeaders(entity, leaf);
  const bool multipart = absl::StartsWith(leaf.type, "multipart/");
  if (!multipart && leaf.type != "message/rfc822") return visit(leaf);
  std::vector<absl::string_view> parts;
  if (depth < kMostDepth)
    parts = multipart ? SplitParts(leaf.body, boundary) : std::vector{leaf.body};
  if (parts.empty()) {
    leaf.type = "text/plain";
    return visit(leaf);
  }
  if (leaf.type == "multipart/alternative") std::ranges::reverse(parts);
  for (const absl::string_view part : parts) {
    if (--parts_left < 0) return;
    Walk(SplitEntity(part), depth + 1, parts_left, visit);
  }
}

std::string DecodeTransfer(absl::string_view bytes, absl::string_view name, size_t most) {
  const GMimeContentEncoding encoding =
      g_mime_content_encoding_from_string(std::string(name.substr(0, 32)).c_str());
  if (encoding != GMIME_CONTENT_ENCODING_BASE64 &&
      encoding != GMIME_CONTENT_ENCODING_QUOTEDPRINTABLE) {
    return std::string(bytes.substr(0, most));
  }
  bytes = bytes.substr(0, kMostExpansion * most);
  GMimeEncoding state;
  g_mime_encoding_init_decode(&state, encoding);
  std::string decoded(g_mime_encoding_outlen(&state, bytes.size()), '\0');
  decoded.resize(
      std::min(most, g_mime_encoding_flush(&state, bytes.data(), bytes.size(), decoded.data())));
  return decoded;
}

bool NeedsConversion(absl::string_view text, const std::string& charset) {
  if (charset.empty() || absl::EqualsIgnoreCase(charset, "utf-8")) return false;
  // UTF-7 and UTF-16 can be all 7-bit bytes, and so can ISO 2022, which has escapes.
  unsigned char odd = absl::StartsWithIgnoreCase(charset, "utf") ? 1 : 0;
  for (const unsigned char byte : text)
    odd |= static_cast<unsigned char>(byte >= 0x80 || byte == 0x1B);
  return odd != 0;
}

std::string ToUtf8(std::string text, const std::string& charset) {
  if (!NeedsConversion(text, charset)) return text;
  iconv_t converter = g_mime_iconv_open("UTF-8", charset.c_str());
  if (reinterpret_cast<intptr_t>(converter) == -1) return text;
  std::string converted(4 * text.size(), '\0');
  char* in = text.data();
  char* out = converted.data();
  size_t in_left = text.size();
  size_t out_left = converted.size();
  while (iconv(converter, &in, &in_left, &out, &out_left) == static_cast<size_t>(-1) &&
         errno == EILSEQ && in_left > 0 && out_left > 0) {
    *out++ = *in++;
    --in_left;
    --out_left;
  }
  g_mime_iconv_close(converter);
  converted.resize(converted.size() - out_left);
  return converted;
}

}  // namespace

std::string MimeLeaf::Text(size_t most) const {
  return Composed(ToUtf8(DecodeTransfer(body, transfer_encoding, most), charset));
}

void ForEachLeaf(const Entity& message, absl::FunctionRef<void(const MimeLeaf&)> visit) {
  int parts_left = kMostParts;
  Walk(message, 0, parts_left, visit);
}

std::string DecodeHeader(absl::string_view value) {
  std::string text(value);
  if (!absl::StrContains(text, "=?")) return Composed(std::move(text));
  return Composed(GlibText(g_mime_utils_header_decode_text(Options(), text.c_str()), g_free).get());
}

}  // namespace learnd
