#include "core/features/mail/entity.h"

#include <algorithm>
#include <array>

#include "absl/strings/match.h"
#include "absl/strings/strip.h"

namespace learnd {
namespace {

constexpr size_t kMostHeaders = 1000;
constexpr std::array kSignsOfMail = {"received",    "from",         "to",           "subject",
                                     "date",        "message-id",   "content-type", "mime-version",
                                     "return-path", "x-spam-status"};

}  // namespace

absl::string_view Entity::Header(absl::string_view name) const {
  for (const HeaderField& field : headers) {
    if (field.name.size() == name.size() && absl::EqualsIgnoreCase(field.name, name))
      return field.value;
  }
  return {};
}

Entity SplitEntity(absl::string_view bytes) {
  Entity entity;
  HeaderScanner scanner(bytes);
  while (const std::optional<HeaderField> field = scanner.Next()) {
    if (field->name.empty()) {
      entity.body = bytes.substr(field->bytes.data() - bytes.data());
      return entity;
    }
    if (entity.headers.size() < kMostHeaders) entity.headers.push_back(*field);
  }
  entity.body = scanner.rest().substr(FirstLine(scanner.rest()).size());
  return entity;
}

Entity SplitMessage(absl::string_view bytes) {
  absl::ConsumePrefix(&bytes, "\xEF\xBB\xBF");
  Entity message = SplitEntity(bytes.substr(EnvelopeLine(bytes).size()));
  const auto is_present = [&](absl::string_view name) { return !message.Header(name).empty(); };
  return std::ranges::any_of(kSignsOfMail, is_present) ? message : Entity{.body = bytes};
}

}  // namespace learnd
