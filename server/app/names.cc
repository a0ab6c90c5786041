#include "server/app/names.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"

namespace learnd {

absl::Status CheckName(absl::string_view kind, absl::string_view name) {
  constexpr size_t kLongest = 128;
  const auto allowed = [](char c) {
    return absl::ascii_isalnum(c) || c == '.' || c == '-' || c == '_';
  };
  if (!name.empty() && name.size() <= kLongest && absl::ascii_isalnum(name[0]) &&
      std::all_of(name.begin(), name.end(), allowed)) {
    return absl::OkStatus();
  }
  return Invalid(
      Quoted(name), " cannot name ", kind, "; use 1 to ", kLongest,
      " letters, digits, dots, hyphens and underscores, starting with a letter or digit");
}

absl::Status CheckAlias(absl::string_view alias) {
  RETURN_IF_ERROR(CheckName("an alias", alias));
  if (absl::ascii_isalpha(alias[0])) return absl::OkStatus();
  return Invalid(Quoted(alias),
                 " is neither a version number from 1 nor an alias, which starts with a letter");
}

absl::StatusOr<ModelRef> ParseModelRef(absl::string_view text) {
  const size_t at = text.find('@');
  ModelRef ref{std::string(text.substr(0, at))};
  RETURN_IF_ERROR(CheckName("a model", ref.name));
  if (at == absl::string_view::npos) return ref;
  const absl::string_view selector = text.substr(at + 1);
  if (uint32_t version = 0; absl::SimpleAtoi(selector, &version) && version > 0) {
    ref.version = version;
    return ref;
  }
  RETURN_IF_ERROR(CheckAlias(selector));
  ref.alias = std::string(selector);
  return ref;
}

absl::Status CheckBareName(absl::string_view text) {
  ASSIGN_OR_RETURN(const ModelRef ref, ParseModelRef(text));
  if (ref.bare()) return absl::OkStatus();
  return Invalid("a version never changes; use the bare name ", Quoted(ref.name));
}

absl::Status AboutModel(absl::string_view model, const absl::Status& status) {
  if (status.ok()) return status;
  const std::string subject = "model " + Quoted(model);
  if (absl::StrContains(status.message(), subject)) return status;
  const bool is_predicate = absl::StartsWith(status.message(), "needs ");
  return {status.code(), absl::StrCat(subject, is_predicate ? " " : ": ", status.message())};
}

}  // namespace learnd
