#include "core/features/mail/html.h"

#include <libxml/HTMLparser.h>
#include <unicode/utf8.h>

#include <array>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/strip.h"

namespace learnd {
namespace {

constexpr size_t kLongestReference = 10;
constexpr size_t kLongestTagKept = 200;
constexpr uint32_t kNoBreakSpace = 0xA0;
constexpr std::array<absl::string_view, 17> kBreakingTags = {
    "br",    "p",      "div", "td", "th", "tr", "li", "hr", "table",
    "title", "option", "h1",  "h2", "h3", "h4", "h5", "h6"};

// The character that "&name;" stands for, or 0.
uint32_t Resolve(absl::string_view name) {
  if (!absl::ConsumePrefix(&name, "#")) {
    const htmlEntityDesc* entity =
        htmlEntityLookup(reinterpret_cast<const xmlChar*>(std::string(name).c_str()));
    return entity == nullptr ? 0 : entity->value;
  }
  uint32_t code = 0;
  const bool hex = absl::ConsumePrefix(&name, "x") || absl::ConsumePrefix(&name, "X");
  const bool number = hex ? absl::SimpleHexAtoi(name, &code) : absl::SimpleAtoi(name, &code);
  return number && code <= 0x10FFFF ? code : 0;
}

void AppendText(absl::string_view source, BoundedText& text) {
  while (!source.empty() && text.room() > 0) {
    const size_t sign = source.find('&');
    text.Append(source.substr(0, sign));
    if (sign == absl::string_view::npos) return;
    source.remove_prefix(sign + 1);
    const size_t end = source.substr(0, kLongestReference).find(';');
    const uint32_t code = end == absl::string_view::npos ? 0 : Resolve(source.substr(0, end));
    if (code != 0) source.remove_prefix(end + 1);
    std::array<char, U8_MAX_LENGTH> bytes{};
    size_t size = 0;
    U8_APPEND_UNSAFE(bytes, size, code == 0 ? '&' : code == kNoBreakSpace ? ' ' : code);
    text.Append({bytes.data(), size});
  }
}

// Removes and returns `html` through the first `end`, or all of it.
absl::string_view TakeThrough(absl::string_view& html, absl::string_view end) {
  const size_t at = html.find(end);
  const absl::string_view taken =
      at == absl::string_view::npos ? html : html.substr(0, at + end.size());
  html.remove_prefix(taken.size());
  return taken;
}

std::string TagName(absl::string_view tag) {
  tag.remove_prefix(absl::StartsWith(tag, "</") ? 2 : 1);
  return absl::AsciiStrToLower(
      tag.substr(0, std::ranges::find_if_not(tag, absl::ascii_isalnum) - tag.begin()));
}

}  // namespace

void ReadHtml(absl::string_view html, BoundedText& text, BoundedText& markup) {
  while (text.room() > 0 || markup.room() > 0) {
    const size_t open = html.find('<');
    AppendText(html.substr(0, open), text);
    if (open == absl::string_view::npos) return;
    html.remove_prefix(open);
    if (absl::StartsWith(html, "<!--")) {
      TakeThrough(html, "-->");
      continue;
    }
    if (html.size() < 2 || !(absl::ascii_isalpha(html[1]) || absl::StrContains("/!?", html[1]))) {
      text.Append(TakeThrough(html, "<"));
      continue;
    }
    const absl::string_view tag = TakeThrough(html, ">");
    const std::string name = TagName(tag);
    if (std::ranges::contains(kBreakingTags, name)) text.Append(" ");
    if (tag[1] == '/') continue;
    markup.Append(tag.substr(0, kLongestTagKept));
    markup.Append(" ");
    if (name != "style" && name != "script") continue;
    while (!html.empty() && !absl::StartsWithIgnoreCase(html, name)) TakeThrough(html, "</");
    TakeThrough(html, ">");
  }
}

}  // namespace learnd
