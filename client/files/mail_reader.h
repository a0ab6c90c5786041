#pragma once

#include <functional>
#include <string>

#include "core/data/mail_rows.h"

namespace learnd::client {

struct MailMessage {
  std::string place;  // The path, and for the later messages of an mbox "#" and their number.
  std::string bytes;
};

using MessageSink = std::function<absl::Status(MailMessage)>;

// Gives each message at `path`, in order. A file, or "-" for standard input, is an mbox if it
// starts with a "From " line, and otherwise one message; either may be gzipped. A Maildir gives
// the messages in its cur and new, and not those of its other folders. Any other directory gives
// everything under it that is not hidden, by name. A message over kLargestMessage is an error.
absl::Status ReadMail(const std::string& path, const MessageSink& sink);

// Gives the message of each line of the file `index`, which is "spam PATH" or "ham PATH" with the
// path relative to the index. Every line is checked before the first message is given.
absl::Status ReadMailIndex(const std::string& index,
                           const std::function<absl::Status(MailMessage, SpamLabel)>& sink);

}  // namespace learnd::client
