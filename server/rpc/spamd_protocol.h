#pragma once

#include <optional>
#include <string>

#include "absl/functional/function_ref.h"
#include "server/app/mail_filter.h"

// SpamAssassin's spamd protocol, apart from its sockets.

namespace learnd {

struct SpamdRequest {
  enum class Verb : uint8_t {
    kCheck,
    kSymbols,
    kReport,
    kReportIfSpam,
    kProcess,
    kHeaders,
    kTell,
    kPing,
    kSkip
  };

  Verb verb = Verb::kPing;
  std::string user;
  std::optional<size_t> length;  // Without one, the message ends when the client stops sending.
  bool compressed = false;
  // Of a TELL: the message's class, and whether to learn it or forget it here.
  std::optional<bool> spam;
  bool set = false;
  bool remove = false;

  bool has_message() const { return verb != Verb::kPing && verb != Verb::kSkip; }
};

// The start of a request, from its first line.
absl::StatusOr<SpamdRequest> ParseSpamdVerb(absl::string_view line);
// Adds a line of its headers.
absl::Status ParseSpamdHeader(absl::string_view line, SpamdRequest& request);

// The error for a request that breaks the protocol.
absl::Status SpamdProtocolError(absl::string_view problem);
// The error for a message over kLargestMessage.
absl::Status MessageTooLarge();
// `reserve` is asked before each further piece of memory is taken, and may refuse.
absl::StatusOr<std::string> Inflate(absl::string_view compressed,
                                    absl::FunctionRef<absl::Status(size_t)> reserve);

// The whole reply. May wait for the disk.
absl::StatusOr<std::string> AnswerSpamd(MailFilter& filter, const SpamdRequest& request,
                                        std::string message);
// The one-line reply that reports `failure`.
std::string SpamdError(const absl::Status& failure);

}  // namespace learnd
