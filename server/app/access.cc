#include "server/app/access.h"

#include <algorithm>
#include <condition_variable>
#include <deque>
#include <mutex>
#include <thread>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/strip.h"
#include "core/data/status.h"
#include "server/app/names.h"
#include "server/app/token_file.h"
#include "server/runtime/log.h"
#include "server/runtime/private_file.h"

namespace learnd {
namespace {

class OpenAccess final : public Access {
 public:
  bool needs_tokens() const override { return false; }
  absl::StatusOr<const Caller*> Admit(absl::string_view, Need) const override { return &anybody_; }

 private:
  const Caller anybody_{{.rights = {Need::kAdmin}}};
};

}  // namespace

class TokenAccess final : public Access {
 public:
  explicit TokenAccess(std::string path) : path_(std::move(path)) {}

  absl::Status Start() {
    RETURN_IF_ERROR(Load());
    if (current_.empty()) return Invalid(path_, " has no tokens; make one with `learnd token add`");
    watcher_ = std::jthread([this](const std::stop_token& stop) { Watch(stop); });
    return absl::OkStatus();
  }

  bool needs_tokens() const override { return true; }

  absl::StatusOr<const Caller*> Admit(absl::string_view authorization, Need need) const override {
    if (need == Need::kNothing) return &nobody_;
    constexpr absl::string_view kScheme = "Bearer ";
    if (!absl::StartsWithIgnoreCase(authorization, kScheme)) {
      return absl::UnauthenticatedError(
          "this server needs a token; give learnctl --token-file or LEARND_TOKEN, or send the "
          "header \"authorization: Bearer TOKEN\"");
    }
    // The time of the search depends on the digest, which tells nothing of any token.
    const Caller* caller =
        Find(DigestOf(absl::StripAsciiWhitespace(authorization.substr(kScheme.size()))));
    if (caller == nullptr)
      return absl::UnauthenticatedError("the token is not one of this server's, or was revoked");
    RETURN_IF_ERROR(caller->Check(need));
    return caller;
  }

 private:
  const Caller* Find(const TokenDigest& digest) const {
    const std::lock_guard lock(mutex_);
    const auto found = current_.find(digest);
    return found == current_.end() ? nullptr : found->second;
  }

  absl::Status Load() {
    ASSIGN_OR_RETURN(std::string text, ReadPrivateFile(path_));
    if (text == loaded_text_) return absl::OkStatus();
    ASSIGN_OR_RETURN(const std::vector<StoredToken> tokens, ParseTokens(text, path_));
    loaded_text_ = std::move(text);
    LogInfo(absl::StrCat("tokens in ", path_, ": ", tokens.size()));

    const std::lock_guard lock(mutex_);
    auto before = std::exchange(current_, {});
    for (const auto& [digest, grant] : tokens) {
      const auto kept = before.find(digest);
      current_[digest] = kept != before.end() && kept->second->grant_ == grant
                             ? before.extract(kept).mapped()
                             : &callers_.emplace_back(grant);
    }
    for (const auto& [digest, caller] : before) caller->revoked_ = true;
    return absl::OkStatus();
  }

  void Watch(const std::stop_token& stop) {
    std::mutex mutex;
    std::unique_lock lock(mutex);
    std::condition_variable_any stopped;
    absl::Status reported;
    while (!stopped.wait_for(lock, stop, std::chrono::seconds(1),
                             [&] { return stop.stop_requested(); })) {
      const absl::Status status = Load();
      if (!status.ok() && status != reported)
        LogError(absl::StrCat(status.message(), "; the tokens read before stay in force"));
      reported = status;
    }
  }

  const std::string path_;
  const Caller nobody_{{}};
  std::string loaded_text_;
  mutable std::mutex mutex_;
  std::deque<Caller> callers_;  // Never shrinks, so that a call needs no count of references.
  absl::flat_hash_map<TokenDigest, Caller*> current_;
  std::jthread watcher_;
};

absl::Status Caller::Check(Need need) const {
  const auto has = [this](Need right) { return std::ranges::contains(grant_.rights, right); };
  if (need == Need::kWholeServer && limited()) {
    return absl::PermissionDeniedError(absl::StrCat(
        "token ", Quoted(grant_.name), " is limited to some models, and this call is about all"));
  }
  if (need == Need::kNothing || (need == Need::kAnyRight && !grant_.rights.empty()) ||
      has(Need::kAdmin) || has(need)) {
    return absl::OkStatus();
  }
  return absl::PermissionDeniedError(
      absl::StrCat("token ", Quoted(grant_.name), " lacks the right ",
                   RightName(need == Need::kWholeServer ? Need::kAdmin : need)));
}

bool Caller::Sees(absl::string_view name) const {
  return !limited() || std::ranges::any_of(grant_.patterns, [name](absl::string_view pattern) {
    return absl::ConsumeSuffix(&pattern, "*") ? absl::StartsWith(name, pattern) : name == pattern;
  });
}

absl::Status Caller::CheckSees(absl::string_view kind, absl::string_view name) const {
  if (Sees(name)) return absl::OkStatus();
  return absl::PermissionDeniedError(absl::StrCat("token ", Quoted(grant_.name), " is not for ",
                                                  kind, " ", Quoted(name), ", only for ",
                                                  QuotedList(grant_.patterns)));
}

absl::Status Caller::CheckModel(absl::string_view ref) const {
  return CheckSees("model", ref.substr(0, ref.find('@')));
}

absl::Status Caller::CheckDataset(absl::string_view name) const {
  // What is no valid name is a temporary upload's, or nothing's.
  return CheckName("a data set", name).ok() ? CheckSees("data set", name) : absl::OkStatus();
}

absl::Status Caller::CheckStillValid() const {
  if (!revoked_) return absl::OkStatus();
  return absl::UnauthenticatedError(
      absl::StrCat("token ", Quoted(grant_.name), " has been revoked or changed"));
}

absl::StatusOr<std::unique_ptr<Access>> Access::Open(const std::string& token_file) {
  if (token_file.empty()) return std::make_unique<OpenAccess>();
  auto access = std::make_unique<TokenAccess>(token_file);
  RETURN_IF_ERROR(access->Start());
  return access;
}

}  // namespace learnd
