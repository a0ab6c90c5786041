#include "client/files/mail_reader.h"

#include <algorithm>
#include <filesystem>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_split.h"
#include "client/files/input.h"
#include "core/data/status.h"

namespace learnd::client {
namespace {

namespace fs = std::filesystem;

constexpr size_t kReadBytes = 64 << 10;
constexpr size_t kLookAhead = 2000;  // Two lines of mail at their longest.

absl::StatusOr<std::unique_ptr<Input>> Open(const std::string& path) {
  ASSIGN_OR_RETURN(std::unique_ptr<Input> input, OpenInput(path));
  return DecodeText(std::move(input), "");
}

absl::Status TooLarge(absl::string_view place) {
  return Invalid(place, " is over ", kLargestMessage >> 20, " MiB, the most for one message");
}

absl::StatusOr<std::string> ReadRest(Input& input) {
  while (!input.ended() && input.data().size() <= kLargestMessage)
    RETURN_IF_ERROR(input.ReadMore(kReadBytes).status());
  if (input.data().size() > kLargestMessage) return TooLarge(input.name());
  return std::string(input.data());
}

// Whether `text` starts with a "From " line and then a header. A line of prose that a mailbox
// failed to quote has no time of day in it, or no header after it.
bool StartsMessage(absl::string_view text) {
  const std::pair<absl::string_view, absl::string_view> lines =
      absl::StrSplit(text.substr(0, kLookAhead), absl::MaxSplits('\n', 1));
  const size_t colon = lines.first.rfind(':');
  const size_t name_end = lines.second.find_first_of(": \t\n");
  return absl::StartsWith(lines.first, "From ") && colon != absl::string_view::npos &&
         absl::ascii_isdigit(lines.first[colon - 1]) && name_end != absl::string_view::npos &&
         lines.second[name_end] == ':';
}

// The size of the mbox's next message, which is then all in `input`.
absl::StatusOr<size_t> MeasureMessage(Input& input) {
  constexpr absl::string_view kSeparator = "\nFrom ";
  for (size_t from = 0; from <= kLargestMessage;) {
    const size_t found = input.data().find(kSeparator, from);
    if (found != absl::string_view::npos) {
      from = found + 1;
      RETURN_IF_ERROR(input.Fill(from + kLookAhead));
      if (StartsMessage(input.data().substr(from))) return from;
    } else if (input.ended()) {
      break;
    } else {
      from = std::max(from, input.data().size() - std::min(input.data().size(), kSeparator.size()));
      RETURN_IF_ERROR(input.ReadMore(kReadBytes).status());
    }
  }
  return input.data().size();
}

// Takes one ">" from each line that starts with some and then "From ".
std::string Unquote(absl::string_view message) {
  std::string bytes;
  size_t copied = 0;
  for (size_t at = 0; (at = message.find(">From ", at + 1)) != absl::string_view::npos;) {
    if (message[message.find_last_not_of('>', at)] != '\n') continue;
    bytes.append(message.data() + copied, at - copied);
    copied = at + 1;
  }
  return bytes.append(message.data() + copied, message.size() - copied);
}

absl::Status ReadOne(Input& input, const MessageSink& sink) {
  ASSIGN_OR_RETURN(std::string bytes, ReadRest(input));
  return sink({input.name(), std::move(bytes)});
}

absl::Status ReadFile(const std::string& path, bool may_be_mbox, const MessageSink& sink) {
  ASSIGN_OR_RETURN(const std::unique_ptr<Input> input, Open(path));
  RETURN_IF_ERROR(input->Fill(kLookAhead));
  if (!may_be_mbox || !StartsMessage(input->data())) return ReadOne(*input, sink);
  for (size_t number = 1; !input->data().empty(); ++number) {
    const std::string place =
        number == 1 ? input->name() : absl::StrCat(input->name(), "#", number);
    ASSIGN_OR_RETURN(const size_t size, MeasureMessage(*input));
    if (size > kLargestMessage) return TooLarge(place);
    RETURN_IF_ERROR(sink({place, Unquote(input->data().substr(0, size))}));
    input->Skip(size);
  }
  return absl::OkStatus();
}

absl::Status ReadFolder(const fs::path& folder, bool in_maildir, const MessageSink& sink) {
  std::error_code error;
  const bool maildir =
      fs::is_directory(folder / "cur", error) && fs::is_directory(folder / "new", error);
  std::vector<std::pair<std::string, bool>> entries;  // With whether each is a folder.
  for (fs::directory_iterator entry(folder, error); !error && entry != fs::end(entry);
       entry.increment(error)) {
    const std::string name = entry->path().filename();
    if (maildir ? name != "cur" && name != "new" : name[0] == '.') continue;
    std::error_code vanished;
    // A link to a folder could lead round in a circle.
    const bool is_folder =
        entry->is_directory(vanished) && (maildir || !entry->is_symlink(vanished));
    if (is_folder || entry->is_regular_file(vanished))
      entries.emplace_back(entry->path(), is_folder);
  }
  if (error) return Invalid("cannot read the folder ", folder.string(), ": ", error.message());
  std::ranges::sort(entries);
  in_maildir = in_maildir || folder.filename() == "cur" || folder.filename() == "new";
  for (const auto& [path, is_folder] : entries)
    RETURN_IF_ERROR(is_folder ? ReadFolder(path, maildir, sink)
                              : ReadFile(path, !in_maildir, sink));
  return absl::OkStatus();
}

absl::StatusOr<std::vector<std::pair<std::string, SpamLabel>>> ParseIndex(
    const std::string& index) {
  ASSIGN_OR_RETURN(const std::unique_ptr<Input> input, Open(index));
  while (!input->ended()) RETURN_IF_ERROR(input->ReadMore(kReadBytes).status());
  const fs::path folder = fs::path(index).parent_path();
  std::vector<std::pair<std::string, SpamLabel>> entries;
  size_t number = 0;
  for (absl::string_view line : absl::StrSplit(input->data(), '\n')) {
    ++number;
    line = absl::StripAsciiWhitespace(line);
    if (line.empty()) continue;
    const std::pair<absl::string_view, absl::string_view> words =
        absl::StrSplit(line, absl::MaxSplits(absl::ByAnyChar(" \t"), 1));
    const bool spam = absl::EqualsIgnoreCase(words.first, "spam");
    if ((!spam && !absl::EqualsIgnoreCase(words.first, "ham")) || words.second.empty()) {
      return Invalid(input->name(), " line ", number, ": ", Quoted(line),
                     " is not \"spam PATH\" or \"ham PATH\"");
    }
    const fs::path path = folder / std::string(absl::StripAsciiWhitespace(words.second));
    if (std::error_code error; !fs::is_regular_file(path, error))
      return Invalid(input->name(), " line ", number, ": there is no file ", path.string());
    entries.emplace_back(path, spam ? SpamLabel::kSpam : SpamLabel::kHam);
  }
  if (entries.empty()) return Invalid(input->name(), " lists no messages");
  return entries;
}

}  // namespace

absl::Status ReadMail(const std::string& path, const MessageSink& sink) {
  std::error_code error;
  if (path != "-" && fs::is_directory(path, error))
    return ReadFolder(path, /*in_maildir=*/false, sink);
  const fs::path folder = fs::path(path).parent_path().filename();
  return ReadFile(path, /*may_be_mbox=*/folder != "cur" && folder != "new", sink);
}

absl::Status ReadMailIndex(const std::string& index,
                           const std::function<absl::Status(MailMessage, SpamLabel)>& sink) {
  ASSIGN_OR_RETURN(const auto entries, ParseIndex(index));
  for (const auto& entry : entries) {
    RETURN_IF_ERROR(ReadFile(entry.first, /*may_be_mbox=*/false, [&](MailMessage message) {
      return sink(std::move(message), entry.second);
    }));
  }
  return absl::OkStatus();
}

}  // namespace learnd::client
