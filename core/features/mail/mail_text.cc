#include "core/features/mail/mail_text.h"

#include <algorithm>
#include <array>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "core/features/mail/html.h"
#include "core/features/mail/mime.h"

namespace learnd {
namespace {

constexpr size_t kHeaderBytes = 2000;
constexpr size_t kBodyBytes = 3000;
constexpr size_t kMarkupBytes = 500;
constexpr size_t kLongestHeader = 200;
constexpr size_t kShortestHeader = 24;
constexpr size_t kLongestHeaderName = 40;
constexpr size_t kLongestEncodedHeader = 1000;
// What is decoded of all the text parts together, to fill the budgets above.
constexpr size_t kSourceBytes = 128 << 10;

// What a reader sees, and the other headers that say most about who is writing.
constexpr std::array<absl::string_view, 8> kLeadingHeaders = {
    "subject", "from", "to", "reply-to", "cc", "list-id", "message-id", "authentication-results"};

// Added at final delivery or by a mailbox; about the encoding; or a time, which never recurs.
constexpr std::array<absl::string_view, 21> kUnreadHeaders = {"return-path",
                                                              "delivered-to",
                                                              "x-original-to",
                                                              "envelope-to",
                                                              "x-envelope-to",
                                                              "x-envelope-from",
                                                              "delivery-date",
                                                              "status",
                                                              "x-status",
                                                              "x-keywords",
                                                              "x-uid",
                                                              "x-uidl",
                                                              "x-imapbase",
                                                              "x-mozilla-status",
                                                              "x-mozilla-status2",
                                                              "x-mozilla-keys",
                                                              "content-length",
                                                              "lines",
                                                              "content-transfer-encoding",
                                                              "x-mime-autoconverted",
                                                              "date"};

// A hop inside the last machine: a content filter handing the message back, or LMTP.
bool IsLocalHop(absl::string_view received) {
  return !absl::StartsWithIgnoreCase(received, "from") || absl::StrContains(received, "LMTP") ||
         absl::StrContains(received, "[127.0.0.1]") || absl::StrContains(received, "::1]");
}

struct Header {
  std::string name;
  absl::string_view value;
};

std::vector<Header> ChooseHeaders(const Entity& message) {
  std::vector<Header> headers;
  bool left_this_machine = false;
  for (const HeaderField& field : message.headers) {
    Header header{absl::AsciiStrToLower(field.name.substr(0, kLongestHeaderName)), field.value};
    if (IsVerdictHeader(header.name) || std::ranges::contains(kUnreadHeaders, header.name))
      continue;
    if (header.name == "received") {
      left_this_machine = left_this_machine || !IsLocalHop(header.value);
      if (!left_this_machine) continue;
      header.value = header.value.substr(0, header.value.rfind(';'));
    }
    if (header.name == "content-type")
      header.value = header.value.substr(0, header.value.find(';'));
    headers.push_back(std::move(header));
  }
  return headers;
}

// The leading headers are read first. The others share what is left of the budget, so that
// kilobytes of signatures crowd nothing out.
void ReadHeaders(const Entity& message, std::vector<Passage>& passages) {
  std::vector<Header> headers = ChooseHeaders(message);
  const auto others = std::ranges::stable_partition(headers, [](const Header& header) {
    return std::ranges::contains(kLeadingHeaders, header.name);
  });
  size_t room = kHeaderBytes;
  for (auto header = headers.begin(); header != headers.end() && room >= kShortestHeader;
       ++header) {
    const size_t share = header < others.begin() ? room : room / (headers.end() - header);
    const size_t budget = std::clamp(share, kShortestHeader, kLongestHeader);
    BoundedText text(budget);
    text.Append(DecodeHeader(header->value.substr(0, kLongestEncodedHeader)));
    passages.push_back({Passage::Kind::kHeader, std::move(header->name), std::move(text).Finish()});
    room -= std::max<size_t>(1, passages.back().text.size());
  }
}

void ReadBody(const Entity& message, std::vector<Passage>& passages) {
  BoundedText text(kBodyBytes);
  BoundedText markup(kMarkupBytes);
  BoundedText attachments(kLongestHeader);
  size_t source_room = kSourceBytes;
  ForEachLeaf(message, [&](const MimeLeaf& leaf) {
    const bool html = leaf.type == "text/html";
    if (!absl::StartsWith(leaf.type, "text/") || !leaf.file_name.empty()) {
      for (const absl::string_view piece : {leaf.type.c_str(), " ", leaf.file_name.c_str(), " "})
        attachments.Append(piece);
    }
    if (!absl::StartsWith(leaf.type, "text/") || (!html && text.room() == 0)) return;
    const std::string source = leaf.Text(source_room);
    source_room -= std::min(source_room, source.size());
    if (html) {
      ReadHtml(source, text, markup);
    } else {
      text.Append(source);
    }
    text.Append(" ");
  });
  passages.push_back({Passage::Kind::kBody, "", std::move(text).Finish()});
  passages.push_back({Passage::Kind::kMarkup, "html", std::move(markup).Finish()});
  passages.push_back({Passage::Kind::kMarkup, "attachment", std::move(attachments).Finish()});
}

}  // namespace

std::vector<Passage> ReadMail(const Entity& message) {
  std::vector<Passage> passages;
  ReadHeaders(message, passages);
  ReadBody(message, passages);
  return passages;
}

}  // namespace learnd
