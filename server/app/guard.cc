#include "server/app/guard.h"

#include "server/app/names.h"
#include "server/models/rebuild.h"
#include "server/runtime/log.h"
#include "server/runtime/repeat.h"
#include "server/storage/events.h"

namespace learnd {
namespace {

// The space keeps it apart from the names of tokens.
constexpr char kActor[] = "the guard";

// ABORTED if the guard has changed meanwhile, as when another replica has acted first.
absl::Status ServeLastGoodState(App& app, const LiveModel& live, const LossRise& rise) {
  const GuardRecord guard = live.guard();
  ASSIGN_OR_RETURN(const KeptLog log, app.database().ReadValue([&](Sql& sql) {
    return KeptLog::Read(sql, live.name());
  }));
  const uint64_t good = std::max({rise.onset, guard.from, log.earliest});
  ASSIGN_OR_RETURN(
      const Rebuild rebuild,
      Rebuild::Run(app.models().environment(), log, {log.EpochAt(good), {good, log.model.position}},
                   [] { return false; }));
  const auto stand_in = [&](Sql& sql, uint32_t version) -> absl::Status {
    ASSIGN_OR_RETURN(const ModelRecord model, FindModel(sql, live.name()));
    if (!model.head || model.head->id != live.head_id() || model.head->guard != guard)
      return absl::AbortedError("its guard has changed");
    SetGuard(sql, live.head_id(), {guard.factor, guard.from, version});
    RecordEvent(
        sql, model.id, kActor,
        absl::StrCat("serves version ", version, " for the live head, whose loss rose from ",
                     rise.before, " to ", rise.after, " after position ", good));
    return absl::OkStatus();
  };
  ASSIGN_OR_RETURN(
      const uint32_t version,
      app.models().Add(
          {.name = live.name(),
           .trained = rebuild.trained(),
           .rows = rebuild.snapshot().rows_learned,
           .origin = "guard",
           .also = stand_in,
           .lineage = {{{"data", absl::StrCat("the live head as it was at position ", good)}}},
           .actor = kActor}));
  LogWarning(absl::StrCat("model ", live.name(), ": its loss has risen, so version ", version,
                          " answers for its live head"));
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<GuardRecord> SetGuard(App& app, const std::string& name,
                                     std::optional<double> factor, const std::string& actor) {
  RETURN_IF_ERROR(CheckBareName(name));
  if (factor && *factor != 0 && !(*factor >= 1.2 && *factor <= 1e9))
    return Invalid("a guard's factor must be from 1.2 to 1e9");
  if (factor.value_or(0) != 0 && !app.options().monitoring)
    return absl::FailedPreconditionError("a guard needs a server with --monitoring");
  GuardRecord guard;
  const auto edit = [&](Sql& sql, const ModelRecord& model) -> absl::StatusOr<std::string> {
    if (!model.head) return absl::FailedPreconditionError("it has no live head");
    if (!factor && model.head->guard.stand_in == 0)
      return absl::FailedPreconditionError("no guard is serving another state for it");
    guard = {factor.value_or(model.head->guard.factor), model.position};
    SetGuard(sql, model.head->id, guard);
    if (!factor) return "released the guard";
    return *factor == 0 ? "removed the guard" : absl::StrCat("set a guard with factor ", *factor);
  };
  RETURN_IF_ERROR(AboutModel(name, app.models().Change(name, actor, edit)));
  return guard;
}

std::jthread StartGuard(App& app) {
  static constexpr double kSecondsBetweenLooks = 0.05;
  static constexpr double kSecondsAfterFailure = 2;
  return Repeat(kSecondsBetweenLooks, [&app] {
    std::atomic<bool>& noticed = app.models().environment().collapse_noticed;
    if (!noticed.exchange(false)) return kSecondsBetweenLooks;
    bool failed = false;
    for (const std::shared_ptr<LiveModel>& live : app.models().LoadedHeads()) {
      const std::optional<LossRise> rise = live->Collapse();
      const absl::Status status = rise ? ServeLastGoodState(app, *live, *rise) : absl::OkStatus();
      if (status.ok() || absl::IsAborted(status)) continue;
      LogError(absl::StrCat("model ", live->name(), ": its guard cannot act: ", status.message()));
      failed |= absl::IsUnavailable(status);
    }
    if (failed) noticed = true;
    return failed ? kSecondsAfterFailure : kSecondsBetweenLooks;
  });
}

}  // namespace learnd
