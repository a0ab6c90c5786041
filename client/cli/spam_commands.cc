// learnctl spam check, learn, forget and replay.

#include <deque>
#include <future>
#include <mutex>
#include <thread>

#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "absl/time/clock.h"
#include "client/cli/commands.h"
#include "client/cli/output_file.h"
#include "client/cli/results.h"
#include "client/cli/text.h"
#include "client/files/mail_reader.h"
#include "core/data/convert.h"
#include "core/data/status.h"
#include "proto/producer.h"

namespace learnd::client {
namespace {

constexpr size_t kBatchBytes = 256 << 10;
constexpr size_t kBatchMessages = 1000;
constexpr size_t kMostChecksAtOnce = 16;
constexpr std::array kEffectNames = {"refused",    "learned",   "duplicate",
                                     "relabelled", "forgotten", "unknown"};

struct Batch {
  std::vector<std::string> places;
  std::vector<std::string> messages;
  std::vector<SpamLabel> labels;
};

// Gathers messages, and passes them on a request's worth at a time.
class Batcher {
 public:
  explicit Batcher(std::function<absl::Status(Batch)> send) : send_(std::move(send)) {}

  absl::Status Add(MailMessage message, std::optional<SpamLabel> label) {
    if (bytes_ + message.bytes.size() > kBatchBytes || batch_.places.size() == kBatchMessages)
      RETURN_IF_ERROR(Flush());
    bytes_ += message.bytes.size();
    batch_.places.push_back(std::move(message.place));
    batch_.messages.push_back(std::move(message.bytes));
    if (label) batch_.labels.push_back(*label);
    return absl::OkStatus();
  }

  // The messages before a bad one are still sent.
  absl::Status AddPaths(std::vector<std::string> paths, std::optional<SpamLabel> label) {
    if (paths.empty()) paths = {"-"};
    absl::Status status;
    for (size_t i = 0; i < paths.size() && status.ok(); ++i)
      status =
          ReadMail(paths[i], [&](MailMessage message) { return Add(std::move(message), label); });
    status.Update(Flush());
    return status;
  }

  absl::Status Flush() {
    bytes_ = 0;
    return batch_.places.empty() ? absl::OkStatus() : send_(std::exchange(batch_, {}));
  }

 private:
  std::function<absl::Status(Batch)> send_;
  Batch batch_;
  size_t bytes_ = 0;
};

// Nothing if there is no such model.
absl::StatusOr<std::optional<MailColumns>> FindColumns(const Client& client,
                                                       const std::string& name) {
  const absl::StatusOr<ModelInfo> model = client.GetModel(name);
  if (absl::IsNotFound(model.status())) return std::nullopt;
  RETURN_IF_ERROR(model.status());
  const auto& [task, inputs, roles, optional_roles] = model->signature;
  const absl::StatusOr<MailColumns> columns = MailColumns::Of(task, inputs, roles);
  RETURN_IF_ERROR(WithContext("model " + Quoted(name), columns.status()));
  return *columns;
}

// Creates the model if it has no `columns` yet.
UpdateOptions OptionsFor(const std::optional<MailColumns>& columns, const Arguments& arguments) {
  UpdateOptions options = {.producer = NewProducer("mail"), .recipe = arguments.recipe};
  if (columns) return options;
  options.recipe.learner = kSpamLearner;
  options.columns = MailColumns().Use();
  options.sample = MailColumns().Sample();
  return options;
}

// Only the default model is made for any command but learn and replay: another name that does not
// exist is most likely misspelt.
absl::Status CheckMayCreate(const std::optional<MailColumns>& columns, const std::string& name) {
  if (columns || name == kDefaultSpamModel) return absl::OkStatus();
  return absl::NotFoundError(
      absl::StrCat("there is no model ", Quoted(name), "; `learnctl spam learn` makes one"));
}

// Writes verdicts as they come: a line each, or the entries of one JSON object.
class VerdictWriter {
 public:
  explicit VerdictWriter(const Arguments& arguments)
      : json_(arguments.json), explain_(arguments.predict.explain) {}

  absl::Status Add(const std::vector<std::string>& places, const Prediction& prediction) {
    std::string text;
    for (size_t row = 0; row < places.size(); ++row, ++rows_) {
      ASSIGN_OR_RETURN(const MailVerdict verdict, MailVerdict::Of(prediction.table, row));
      if (!verdict.ready() && std::exchange(ready_, false)) Note(kNotReadyNote);
      text += json_ ? AsJson(places[row], verdict) : AsText(places[row], verdict);
    }
    return WriteOutput(text);
  }

  absl::Status Finish(const std::string& model) const {
    if (!json_) return absl::OkStatus();
    return WriteOutput(absl::StrCat(rows_ == 0 ? kOpening : "",
                                    "\n], \"model\": ", JsonString(model), ", \"rows\": ", rows_,
                                    ", \"ready\": ", ready_ ? "true" : "false", "}\n"));
  }

 private:
  static constexpr char kOpening[] = "{\"messages\": [";

  static std::vector<absl::string_view> Lines(const MailVerdict& verdict) {
    return absl::StrSplit(verdict.evidence, '\n', absl::SkipEmpty());
  }

  static std::string AsText(const std::string& place, const MailVerdict& verdict) {
    std::string text = absl::StrFormat("%s\t%.6f\t%s\n", verdict.spam ? "spam" : "ham",
                                       verdict.probability, Printable(place));
    for (const absl::string_view line : Lines(verdict))
      absl::StrAppend(&text, "  ", Printable(line), "\n");
    return text;
  }

  std::string AsJson(const std::string& place, const MailVerdict& verdict) const {
    const auto quote = [](std::string* out, absl::string_view line) { *out += JsonString(line); };
    return absl::StrCat(
        rows_ == 0 ? kOpening : ",", "\n  {\"path\": ", JsonString(place),
        ", \"prediction\": ", verdict.spam ? "\"spam\"" : "\"ham\"",
        ", \"probability\": ", FormatNumber(verdict.probability),
        ", \"threshold\": ", FormatNumber(verdict.threshold),
        explain_ ? ", \"evidence\": [" + absl::StrJoin(Lines(verdict), ", ", quote) + "]" : "",
        "}");
  }

  bool json_;
  bool explain_;
  size_t rows_ = 0;
  bool ready_ = true;
};

// One run of learn, forget or replay.
class Teaching {
 public:
  // Hears of each message once it is durable, on another thread.
  using Listener = std::function<absl::Status(const std::string& place, const Feedback& feedback)>;

  Teaching(const Arguments& arguments, Listener listener)
      : arguments_(arguments), listener_(std::move(listener)) {}

  // `feed` gives the messages to the batcher.
  absl::StatusOr<StreamResult> Run(const Client& client, const std::optional<MailColumns>& found,
                                   const std::function<absl::Status(Batcher&)>& feed) {
    const absl::Time started = absl::Now();
    OnInterrupt("interrupted; what was learned is kept, and the same command counts it once");
    const UpdateOptions options = OptionsFor(found, arguments_);
    ASSIGN_OR_RETURN(const auto stream,
                     client.StreamUpdate(arguments_.model, options,
                                         std::bind_front(&Teaching::Acknowledged, this)));
    const MailColumns columns = found.value_or(MailColumns());
    size_t sent = 0;
    Batcher batcher([&](Batch batch) {
      ShowProgress(Count(sent += batch.places.size(), "message") + " read", std::nullopt);
      {
        const std::lock_guard lock(mutex_);
        unacknowledged_.push_back(std::move(batch.places));
      }
      return stream->Send(columns.Rows(std::move(batch.messages), arguments_.user, batch.labels),
                          "");
    });
    const absl::Status fed = feed(batcher);
    RETURN_IF_ERROR(stream->Finish());
    RETURN_IF_ERROR(fed);
    result_.model = arguments_.model;
    result_.producer = options.producer;
    result_.position = std::max(result_.position, stream->start().position);
    result_.seconds = absl::ToDoubleSeconds(absl::Now() - started);
    return result_;
  }

 private:
  absl::Status Acknowledged(const Acknowledgement& acknowledgement) {
    std::unique_lock lock(mutex_);
    if (unacknowledged_.empty() ||
        unacknowledged_.front().size() != acknowledgement.feedback.size())
      return absl::InternalError("the server did not report on each message");
    const std::vector<std::string> places = std::move(unacknowledged_.front());
    unacknowledged_.pop_front();
    lock.unlock();
    for (const auto& [row, reason] : acknowledgement.refusals) {
      if (row < places.size()) Note(absl::StrCat(places[row], " was refused: ", reason));
    }
    result_.Add(acknowledgement);
    for (size_t row = 0; row < places.size(); ++row)
      RETURN_IF_ERROR(listener_(places[row], acknowledgement.feedback[row]));
    return absl::OkStatus();
  }

  const Arguments& arguments_;
  Listener listener_;
  std::mutex mutex_;
  std::deque<std::vector<std::string>> unacknowledged_;
  StreamResult result_;
};

absl::Status Teach(const Client& client, const Arguments& arguments, SpamLabel label) {
  ASSIGN_OR_RETURN(const auto columns, FindColumns(client, arguments.model));
  if (label == SpamLabel::kForget) RETURN_IF_ERROR(CheckMayCreate(columns, arguments.model));
  std::vector<StreamResult::Message> messages;
  Teaching teaching(arguments, [&](const std::string& place, const Feedback& feedback) {
    const auto effect = static_cast<size_t>(feedback.effect);
    const char* outcome = effect < kEffectNames.size() ? kEffectNames[effect] : "applied";
    if (!arguments.json) return WriteOutput(absl::StrCat(outcome, "\t", Printable(place), "\n"));
    messages.push_back({place, outcome});
    return absl::OkStatus();
  });
  ASSIGN_OR_RETURN(StreamResult result, teaching.Run(client, columns, [&](Batcher& batcher) {
    return batcher.AddPaths(arguments.paths, label);
  }));
  result.messages = std::move(messages);
  if (arguments.json) RETURN_IF_ERROR(WriteOutput(ToJson(result)));
  if (result.rows() == 0) Note("there were no messages");
  if (result.refused == 0) return absl::OkStatus();
  return Invalid(Grouped(result.refused), " of ", Count(result.rows(), "message"), " refused");
}

}  // namespace

absl::Status RunSpamCheck(const Client& client, const Arguments& arguments) {
  ASSIGN_OR_RETURN(const auto found, FindColumns(client, arguments.model));
  RETURN_IF_ERROR(CheckMayCreate(found, arguments.model));
  if (!found) {
    ASSIGN_OR_RETURN(const auto stream,
                     client.StreamUpdate(arguments.model, OptionsFor(found, arguments), nullptr));
    RETURN_IF_ERROR(stream->Finish());
  }
  const MailColumns columns = found.value_or(MailColumns());
  VerdictWriter writer(arguments);
  // Calls overlap, so that the server's threads all have work.
  const size_t at_once =
      std::min<size_t>(kMostChecksAtOnce, std::thread::hardware_concurrency() + 2);
  std::deque<std::pair<std::vector<std::string>, std::future<absl::StatusOr<Prediction>>>> calls;
  const auto write_until = [&](size_t left) -> absl::Status {
    while (calls.size() > left) {
      auto [places, reply] = std::move(calls.front());
      calls.pop_front();
      const absl::StatusOr<Prediction> prediction = reply.get();
      if (!prediction.ok()) calls.clear();
      RETURN_IF_ERROR(prediction.ok() ? writer.Add(places, *prediction) : prediction.status());
    }
    return absl::OkStatus();
  };
  Batcher batcher([&](Batch batch) {
    const Table rows = columns.Rows(std::move(batch.messages), arguments.user);
    calls.emplace_back(std::move(batch.places), std::async(std::launch::async, [&, rows] {
                         return client.Predict(arguments.model, rows, arguments.predict);
                       }));
    return write_until(at_once - 1);
  });
  absl::Status status = batcher.AddPaths(arguments.paths, std::nullopt);
  status.Update(write_until(0));
  RETURN_IF_ERROR(status);
  return writer.Finish(arguments.model);
}

absl::Status RunSpamLearn(const Client& client, const Arguments& arguments) {
  if (!arguments.label) return Invalid("say what the messages are, with --spam or --ham");
  return Teach(client, arguments, *arguments.label);
}

absl::Status RunSpamForget(const Client& client, const Arguments& arguments) {
  return Teach(client, arguments, SpamLabel::kForget);
}

absl::Status RunSpamReplay(const Client& client, const Arguments& arguments) {
  ASSIGN_OR_RETURN(const auto columns, FindColumns(client, arguments.model));
  std::optional<OutputFile> file;
  if (!arguments.file.empty()) RETURN_IF_ERROR(file.emplace(arguments.file).Open());
  std::string scores;
  Teaching teaching(arguments, [&](const std::string& /*place*/, const Feedback& feedback) {
    if (file) absl::StrAppend(&scores, FormatNumber(feedback.score), "\n");
    return scores.size() < kBatchBytes ? absl::OkStatus() : file->Write(std::exchange(scores, ""));
  });
  ASSIGN_OR_RETURN(const StreamResult result, teaching.Run(client, columns, [&](Batcher& batcher) {
    absl::Status status = ReadMailIndex(arguments.data, std::bind_front(&Batcher::Add, &batcher));
    status.Update(batcher.Flush());
    return status;
  }));
  if (file) RETURN_IF_ERROR(file->Write(scores));
  if (file) RETURN_IF_ERROR(file->Commit());
  return Print<StreamResult>(arguments.json, result);
}

}  // namespace learnd::client
