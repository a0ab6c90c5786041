// watch, and the commands of model that undo, guard and promote.

#include "absl/strings/numbers.h"
#include "absl/strings/str_format.h"
#include "absl/time/clock.h"
#include "client/cli/command_data.h"
#include "client/cli/results.h"
#include "client/cli/text.h"
#include "core/data/status.h"

namespace learnd::client {

absl::StatusOr<Moment> ParseMoment(const std::string& text) {
  if (uint64_t position = 0; absl::SimpleAtoi(text, &position)) return position;
  if (absl::Duration ago; absl::ParseDuration(text, &ago) && ago > absl::ZeroDuration())
    return absl::Now() - ago;
  for (const char* format : {absl::RFC3339_full, "%Y-%m-%d%ET%H:%M:%E*S", "%Y-%m-%d %H:%M:%E*S",
                             "%Y-%m-%d%ET%H:%M", "%Y-%m-%d %H:%M", "%Y-%m-%d"}) {
    if (absl::Time time; absl::ParseTime(format, text, absl::LocalTimeZone(), &time, nullptr))
      return time;
  }
  return Invalid(Quoted(text),
                 " is not a position, a time such as 2027-01-31T14:00:00Z, or an age such as 90m");
}

absl::Status RunWatch(const Client& client, const Arguments& arguments) {
  for (uint64_t shown = 0; shown < arguments.count; ++shown) {
    if (shown > 0) absl::SleepFor(absl::Seconds(arguments.every_seconds));
    const absl::StatusOr<ModelInfo> model = client.GetModel(arguments.model);
    if (shown > 0 && absl::IsUnavailable(model.status())) {
      Note(model.status().message());
      continue;
    }
    RETURN_IF_ERROR(model.status());
    RETURN_IF_ERROR(Print<Glance>(arguments.json, Glance{absl::Now(), *model}));
  }
  return absl::OkStatus();
}

absl::Status RunModelHistory(const Client& client, const Arguments& arguments) {
  return Print(arguments.json, client.GetHistory(arguments.model));
}

absl::Status RunModelRollback(const Client& client, const Arguments& arguments) {
  OnInterrupt("interrupted; `learnctl model history` shows whether it had been rolled back");
  ASSIGN_OR_RETURN(const RollbackResult result,
                   client.Rollback(arguments.model, arguments.rollback));
  for (const std::string& note : result.notes) Note(note);
  const std::string without =
      arguments.rollback.undo ? "its last rollback" : Count(result.rows_left_out, "row");
  Change change = ChangeTo(
      result.state, arguments.rollback.preview
                        ? absl::StrCat(Reference(result.state), " is the live head without ",
                                       without, "; the head is unchanged")
                        : absl::StrCat("rebuilt ", result.state.name, " without ", without,
                                       "; now at position ", Grouped(result.state.position)));
  change.facts.emplace_back("rows_left_out", result.rows_left_out);
  return Print<Change>(arguments.json, change);
}

absl::Status RunModelFreeze(const Client& client, const Arguments& arguments) {
  ASSIGN_OR_RETURN(const ModelState state, client.Freeze(arguments.model));
  return Print<Change>(arguments.json,
                       ChangeTo(state, "froze the live head as " + Reference(state)));
}

absl::Status RunModelGuard(const Client& client, const Arguments& arguments) {
  ASSIGN_OR_RETURN(const Guard guard, client.SetGuard(arguments.model, arguments.guard));
  const std::string sentence =
      guard.factor == 0
          ? arguments.model + " has no guard"
          : absl::StrCat("the live head of ", arguments.model,
                         " answers until its loss rises by a factor of ", guard.factor);
  return Print<Change>(arguments.json,
                       Change{sentence, {{"model", arguments.model}, {"factor", guard.factor}}});
}

absl::Status RunModelSplit(const Client& client, const Arguments& arguments) {
  if (!arguments.percent) return Invalid("say --shadow PERCENT, --canary PERCENT or --off");
  ASSIGN_OR_RETURN(const Split split, client.SplitTraffic(arguments.model, arguments.name,
                                                          *arguments.percent, arguments.shadow));
  const std::string sentence = split.percent == 0
                                   ? "the traffic of " + split.alias + " is no longer split"
                                   : absl::StrCat("version ", split.candidate.version,
                                                  split.shadow ? " shadows " : " answers ",
                                                  split.percent, "% of the calls to ", split.alias);
  return Print<Change>(arguments.json,
                       Change{sentence, {{"alias", split.alias}, {"percent", split.percent}}});
}

absl::Status RunModelPromote(const Client& client, const Arguments& arguments) {
  PromoteOptions options = {.roles = arguments.read.use.roles, .confidence = arguments.confidence};
  OpenedData opened;
  if (const std::optional<std::string> name = StoredName(arguments.data)) {
    options.data = StoredDataset{*name};
  } else if (!arguments.data.empty()) {
    ASSIGN_OR_RETURN(ModelInfo candidate, client.GetModel(arguments.model));
    if (candidate.state.version == 0 && !candidate.versions.empty()) {
      ASSIGN_OR_RETURN(candidate, client.GetModel(absl::StrCat(candidate.state.name, "@",
                                                               candidate.versions.back().number)));
    }
    ASSIGN_OR_RETURN(const ModelInfo incumbent,
                     client.GetModel(candidate.state.name + "@" + arguments.name));
    ReadOptions read = arguments.read;
    read.model = InputsAndRolesOf(incumbent, read.use.roles);
    AddInputsOf(candidate, *read.model);
    ASSIGN_OR_RETURN(opened, OpenData(client, arguments.data, read));
    options.data = RowsWithProgress(*opened.reader);
  }
  ASSIGN_OR_RETURN(const Promotion result,
                   client.Promote(arguments.model, arguments.name, options));
  RETURN_IF_ERROR(Print<Promotion>(arguments.json, result));
  if (result.promoted) return absl::OkStatus();
  return absl::FailedPreconditionError(
      absl::StrCat(Reference(result.candidate),
                   result.gain_upper < 0 ? " is worse" : " is not shown to be better", ", so ",
                   arguments.name, " still means ", Reference(result.incumbent)));
}

}  // namespace learnd::client
