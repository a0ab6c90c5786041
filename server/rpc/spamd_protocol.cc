#include "server/rpc/spamd_protocol.h"

#include <simdjson.h>
#include <sysexits.h>
#include <zlib.h>

#include <cmath>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/escaping.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "core/features/mail/header_scanner.h"

namespace learnd {
namespace {

using Verb = SpamdRequest::Verb;
using TwoParts = std::pair<absl::string_view, absl::string_view>;

// In the order of Verb.
constexpr std::array<absl::string_view, 9> kVerbs = {
    "CHECK", "SYMBOLS", "REPORT", "REPORT_IFSPAM", "PROCESS", "HEADERS", "TELL", "PING", "SKIP"};
constexpr char kSuccess[] = "SPAMD/1.1 0 EX_OK\r\n";
// SpamAssassin's usual threshold, which mail servers' rules assume.
constexpr double kRequiredPoints = 5;
constexpr size_t kLongestError = 200;

// A point is a unit of log odds. Rounding never carries ham up to the threshold.
double Points(const MailVerdict& verdict) {
  if (!verdict.ready()) return 0;
  const auto log_odds = [](double probability) {
    return std::log(probability / (1 - probability));
  };
  const double points =
      kRequiredPoints + log_odds(verdict.probability) - log_odds(verdict.threshold);
  return verdict.spam ? points : std::min(points, kRequiredPoints - 0.1);
}

const char* Symbol(const MailVerdict& verdict) {
  if (!verdict.ready()) return "LEARND_NOT_READY";
  return verdict.spam ? "LEARND_SPAM" : "LEARND_HAM";
}

std::string Report(const MailVerdict& verdict) {
  std::string report = absl::StrFormat(
      "learnd: %s, %.1f points of %.1f required; the probability of spam is %.6f.\n",
      verdict.spam ? "spam" : "ham", Points(verdict), kRequiredPoints, verdict.probability);
  if (!verdict.ready()) absl::StrAppend(&report, "Note: ", kNotReadyNote, ".\n");
  // Each line starts with a space, so that a mail server can put the report in one header.
  for (const absl::string_view line : absl::StrSplit(verdict.evidence, '\n', absl::SkipEmpty()))
    absl::StrAppend(&report, " ", line, "\n");
  return report;
}

// Nothing here comes from the message.
std::string VerdictHeaders(const MailVerdict& verdict, absl::string_view line_end) {
  const double points = Points(verdict);
  const std::string headers = absl::StrFormat(
      "%sX-Spam-Level: %s\nX-Spam-Status: %s, score=%.1f required=%.1f "
      "tests=%s\nX-Spam-Probability: %.6f\n",
      verdict.spam ? "X-Spam-Flag: YES\n" : "",
      std::string(static_cast<size_t>(std::max(0.0, points)), '*'), verdict.spam ? "Yes" : "No",
      points, kRequiredPoints, Symbol(verdict), verdict.probability);
  return absl::StrReplaceAll(headers, {{"\n", line_end}});
}

// `message` with the verdict's headers in place of any that it had. They go on top, where they
// disturb no signature.
std::string Rewrite(absl::string_view message, const MailVerdict& verdict, bool with_body) {
  std::string rewritten(EnvelopeLine(message));
  HeaderScanner scanner(message.substr(rewritten.size()));
  const char* line_end = absl::EndsWith(FirstLine(scanner.rest()), "\r\n") ? "\r\n" : "\n";
  // Lines that start with a blank would continue the last of them, so those stay in front.
  if (absl::StartsWith(scanner.rest(), " ") || absl::StartsWith(scanner.rest(), "\t")) {
    absl::StrAppend(&rewritten, scanner.Next()->bytes);
    if (rewritten.back() != '\n') rewritten += line_end;
  }
  rewritten += VerdictHeaders(verdict, line_end);
  while (const std::optional<HeaderField> field = scanner.Next()) {
    if (!IsVerdictHeader(field->name)) absl::StrAppend(&rewritten, field->bytes);
  }
  absl::StrAppend(&rewritten, with_body ? scanner.rest() : FirstLine(scanner.rest()));
  return rewritten;
}

absl::StatusOr<std::string> Tell(MailFilter& filter, const SpamdRequest& request,
                                 std::string message) {
  if (!request.set && !request.remove) return absl::StrCat(kSuccess, "\r\n");
  if (request.set && (request.remove || !request.spam))
    return SpamdProtocolError("a TELL has Set: local and a Message-class, or Remove: local");
  SpamLabel label = SpamLabel::kForget;
  if (request.set) label = *request.spam ? SpamLabel::kSpam : SpamLabel::kHam;
  ASSIGN_OR_RETURN(const Effect effect, filter.Teach(std::move(message), request.user, label));
  const char* done = effect == Effect::kForgotten ? "DidRemove: local\r\n" : "DidSet: local\r\n";
  return absl::StrCat(kSuccess, Feedback{effect}.redundant() ? "" : done, "\r\n");
}

absl::StatusOr<std::string> Scan(MailFilter& filter, const SpamdRequest& request,
                                 std::string message) {
  const Verb verb = request.verb;
  const bool rewrites = verb == Verb::kProcess || verb == Verb::kHeaders;
  const bool reports = verb == Verb::kReport || verb == Verb::kReportIfSpam;
  const std::string original = rewrites ? message : "";
  ASSIGN_OR_RETURN(const MailVerdict verdict,
                   filter.Check(std::move(message), request.user, reports));
  std::string body;
  if (rewrites) body = Rewrite(original, verdict, verb == Verb::kProcess);
  if (verb == Verb::kSymbols) body = Symbol(verdict);
  if (verb == Verb::kReport || (reports && verdict.spam)) body = Report(verdict);
  return absl::StrCat(
      kSuccess, verb == Verb::kCheck ? "" : absl::StrCat("Content-length: ", body.size(), "\r\n"),
      absl::StrFormat("Spam: %s ; %.1f / %.1f\r\n\r\n", verdict.spam ? "True" : "False",
                      Points(verdict), kRequiredPoints),
      body);
}

int ExitCode(absl::StatusCode code) {
  switch (code) {
    case absl::StatusCode::kUnimplemented:
      return EX_PROTOCOL;
    case absl::StatusCode::kInvalidArgument:
      return EX_DATAERR;
    case absl::StatusCode::kPermissionDenied:
      return EX_NOPERM;
    case absl::StatusCode::kFailedPrecondition:
    case absl::StatusCode::kDataLoss:
      return EX_UNAVAILABLE;
    default:
      return EX_TEMPFAIL;
  }
}

}  // namespace

absl::StatusOr<SpamdRequest> ParseSpamdVerb(absl::string_view line) {
  const TwoParts words = absl::StrSplit(line, absl::MaxSplits(' ', 1));
  const auto* verb = std::ranges::find(kVerbs, words.first);
  if (verb == kVerbs.end() || !absl::StartsWith(words.second, "SPAMC/"))
    return SpamdProtocolError("the first line is not a request, such as CHECK SPAMC/1.5");
  return SpamdRequest{static_cast<Verb>(verb - kVerbs.begin())};
}

absl::Status ParseSpamdHeader(absl::string_view line, SpamdRequest& request) {
  if (!absl::StrContains(line, ':'))
    return SpamdProtocolError("a header of the request has no colon");
  const TwoParts parts = absl::StrSplit(line, absl::MaxSplits(':', 1));
  const std::string name = absl::AsciiStrToLower(parts.first);
  const absl::string_view value = absl::StripAsciiWhitespace(parts.second);
  if (name == "user") {
    // The log keeps a name as text, so other bytes are spelt out.
    request.user = simdjson::validate_utf8(value.data(), value.size()) ? std::string(value)
                                                                       : absl::CHexEscape(value);
  } else if (name == "content-length") {
    if (!absl::SimpleAtoi(value, &request.length.emplace()))
      return SpamdProtocolError("Content-length is not a size");
    if (*request.length > kLargestMessage) return MessageTooLarge();
  } else if (name == "compress") {
    request.compressed = true;
    if (value != "zlib") return SpamdProtocolError("the only compression is zlib");
  } else if (name == "message-class") {
    request.spam = absl::EqualsIgnoreCase(value, "spam");
    if (!*request.spam && !absl::EqualsIgnoreCase(value, "ham"))
      return SpamdProtocolError("Message-class is spam or ham");
  } else if (name == "set" || name == "remove") {
    (name == "set" ? request.set : request.remove) =
        absl::StrContains(absl::AsciiStrToLower(value), "local");
  }
  return absl::OkStatus();
}

absl::Status SpamdProtocolError(absl::string_view problem) {
  return absl::UnimplementedError(problem);
}

absl::Status MessageTooLarge() {
  return Invalid("the message is over ", kLargestMessage >> 20, " MiB");
}

absl::StatusOr<std::string> Inflate(absl::string_view compressed,
                                    absl::FunctionRef<absl::Status(size_t)> reserve) {
  z_stream stream{};
  LEARND_CHECK(inflateInit(&stream) == Z_OK);
  const absl::Cleanup end = [&stream] { inflateEnd(&stream); };
  stream.next_in = reinterpret_cast<Bytef*>(const_cast<char*>(compressed.data()));
  stream.avail_in = compressed.size();
  std::string message;
  int result = Z_OK;
  while (result == Z_OK && stream.total_out <= kLargestMessage) {
    const size_t more =
        std::min<size_t>(stream.total_out + (16 << 10), kLargestMessage + 1 - stream.total_out);
    RETURN_IF_ERROR(reserve(more));
    message.resize(stream.total_out + more);
    stream.next_out = reinterpret_cast<Bytef*>(message.data() + stream.total_out);
    stream.avail_out = more;
    result = inflate(&stream, Z_NO_FLUSH);
    if (result == Z_OK && stream.avail_out > 0) result = Z_BUF_ERROR;
  }
  if (stream.total_out > kLargestMessage) return MessageTooLarge();
  if (result != Z_STREAM_END) return Invalid("the message is not whole zlib data");
  message.resize(stream.total_out);
  return message;
}

absl::StatusOr<std::string> AnswerSpamd(MailFilter& filter, const SpamdRequest& request,
                                        std::string message) {
  if (request.verb == Verb::kPing) return "SPAMD/1.5 0 PONG\r\n";
  if (request.verb == Verb::kSkip) return "";
  return (request.verb == Verb::kTell ? Tell : Scan)(filter, request, std::move(message));
}

std::string SpamdError(const absl::Status& failure) {
  return absl::StrCat(
      "SPAMD/1.0 ", ExitCode(failure.code()), " ",
      absl::StrReplaceAll(failure.message().substr(0, kLongestError), {{"\r", " "}, {"\n", " "}}),
      "\r\n");
}

}  // namespace learnd
