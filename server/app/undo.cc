#include "server/app/undo.h"

#include "server/app/names.h"
#include "server/storage/blobs.h"

namespace learnd {
namespace {

struct Plan {
  KeptLog log;
  RollbackRecord wanted;
  std::string what;  // Completes "the live head ...".
  std::vector<std::string> notes;
};

absl::StatusOr<uint64_t> PositionOf(Sql& sql, const KeptLog& log, const Moment& moment) {
  const uint64_t end = log.model.position;
  if (moment.is_time) {
    if (moment.value < log.earliest_time && !log.whole()) return log.TooOldError();
    return PositionAt(sql, log.model.head->id, log.earliest, end, moment.value);
  }
  const auto position = static_cast<uint64_t>(moment.value);
  if (position < log.earliest) return log.TooOldError();
  if (position <= end) return position;
  return absl::OutOfRangeError(absl::StrCat("it is at position ", end, ", before ", position));
}

absl::Status PlanReturn(Sql& sql, const Moment& to, Plan& plan) {
  const KeptLog& log = plan.log;
  ASSIGN_OR_RETURN(const uint64_t position, PositionOf(sql, log, to));
  if (position == log.model.position) return Invalid("nothing has been logged since then");
  plan.wanted = {log.EpochAt(position), {position, log.model.position}};
  plan.what = absl::StrCat("as it was at position ", position);
  if (plan.wanted.parent != log.EpochAt(log.model.position))
    plan.notes.emplace_back("The rollbacks made since then are undone too.");
  return absl::OkStatus();
}

absl::Status PlanUndo(Plan& plan) {
  if (plan.log.rollbacks.empty())
    return absl::FailedPreconditionError("it has had no rollback to undo");
  const uint64_t latest = plan.log.rollbacks.rbegin()->first;
  plan.wanted = {plan.log.EpochAt(latest - 1)};
  plan.what = absl::StrCat("without the rollback that ended at position ", latest);
  return absl::OkStatus();
}

absl::Status PlanOmission(Sql& sql, const RollbackRequest& request, Plan& plan) {
  const KeptLog& log = plan.log;
  RowChoice rows{log.earliest, log.model.position, request.producer, request.user};
  if (request.since) {
    ASSIGN_OR_RETURN(rows.from, PositionOf(sql, log, *request.since));
  }
  if (request.until) {
    ASSIGN_OR_RETURN(rows.to, PositionOf(sql, log, *request.until));
  }
  plan.what = "without the rows";
  if (!rows.producer.empty()) {
    const ProducerRecord producer = FindProducer(sql, log.model.id, rows.producer);
    if (producer.sequence == 0) {
      return absl::NotFoundError(absl::StrCat("it has had nothing from a producer ",
                                              Quoted(rows.producer),
                                              "; `learnctl model history` lists them"));
    }
    if (!request.since && !log.whole() && producer.first_position < log.earliest) {
      return absl::OutOfRangeError(
          absl::StrCat(log.TooOldError().message(), "; --since leaves out only the later rows"));
    }
    rows.from = std::max(rows.from, producer.first_position);
    absl::StrAppend(&plan.what, " of producer ", Quoted(rows.producer));
  } else if (!request.since && !log.whole()) {
    plan.notes.push_back(absl::StrCat("Rows before position ", log.earliest,
                                      " are no longer in the log, and stay learned."));
  }
  if (!rows.user.empty()) absl::StrAppend(&plan.what, " of user ", Quoted(rows.user));
  absl::StrAppend(&plan.what, " from position ", rows.from, " to ", rows.to);
  if (rows.from >= rows.to) return absl::NotFoundError("its log has no such rows");
  plan.wanted = {log.EpochAt(log.model.position), std::move(rows)};
  return absl::OkStatus();
}

absl::StatusOr<Plan> MakePlan(Sql& sql, const RollbackRequest& request) {
  const bool chooses_rows =
      !request.producer.empty() || !request.user.empty() || request.since || request.until;
  if (int{request.to.has_value()} + int{request.undo} + int{chooses_rows} != 1) {
    return Invalid("a rollback needs either --to, or --undo, or some of --without-producer, ",
                   "--without-user, --since and --until");
  }
  Plan plan;
  ASSIGN_OR_RETURN(plan.log, KeptLog::Read(sql, request.model));
  RETURN_IF_ERROR(request.to     ? PlanReturn(sql, *request.to, plan)
                  : request.undo ? PlanUndo(plan)
                                 : PlanOmission(sql, request, plan));
  return plan;
}

// One transaction stores the state and the record that makes every replica take it up.
absl::StatusOr<ModelState> GoLive(App& app, const RollbackRequest& request, const Plan& plan,
                                  const Rebuild& rebuild) {
  ASSIGN_OR_RETURN(const auto blob, BlobWriter::Of(app.database(), Encode(rebuild.trained())));
  SnapshotRecord snapshot = rebuild.snapshot();
  const int64_t head = plan.log.model.head->id;
  const auto edit = [&](Sql& sql, const ModelRecord& model) -> absl::StatusOr<std::string> {
    ASSIGN_OR_RETURN(const KeptLog now, KeptLog::Read(sql, request.model));
    if (model.head->id != head || now.rollbacks.size() != plan.log.rollbacks.size() ||
        now.earliest > snapshot.position) {
      return absl::AbortedError("its live head or log changed meanwhile; try again");
    }
    ASSIGN_OR_RETURN(snapshot.epoch, LogAppender(sql, head).AppendRollback());
    snapshot.blob = blob->Keep(sql);
    RETURN_IF_ERROR(AddSnapshot(sql, head, snapshot, {}));
    AddRollback(sql, head, snapshot.epoch, plan.wanted);
    SetGuard(sql, head, {model.head->guard.factor, snapshot.epoch});
    return "rolled back: the live head " + plan.what;
  };
  RETURN_IF_ERROR(app.models().Change(request.model, request.actor, edit));
  // As the guard has changed, a head that is loaded here has caught up with the rollback.
  return ModelState{request.model, 0, snapshot.epoch};
}

absl::StatusOr<RollbackResult> RunRollback(App& app, const RollbackRequest& request,
                                           absl::FunctionRef<bool()> cancelled) {
  ASSIGN_OR_RETURN(Plan plan,
                   app.database().ReadValue([&](Sql& sql) { return MakePlan(sql, request); }));
  ASSIGN_OR_RETURN(Rebuild rebuild,
                   Rebuild::Run(app.models().environment(), plan.log, plan.wanted, cancelled));
  RollbackResult result{{request.model}, rebuild.rows_left_out(), plan.notes};
  if (!request.undo) {
    if (result.rows_left_out == 0)
      return absl::NotFoundError("its log has no such rows that are not already left out");
    plan.wanted.left_out.from = rebuild.first_left_out();
  }
  if (request.preview) {
    ASSIGN_OR_RETURN(result.state.version,
                     app.models().Add({.name = request.model,
                                       .trained = rebuild.trained(),
                                       .rows = rebuild.snapshot().rows_learned,
                                       .origin = "preview",
                                       .lineage = {{{"data", "the live head " + plan.what}}},
                                       .actor = request.actor}));
    return result;
  }
  RETURN_IF_ERROR(rebuild.CatchUp(cancelled));
  ASSIGN_OR_RETURN(result.state, GoLive(app, request, plan, rebuild));
  return result;
}

}  // namespace

absl::StatusOr<RollbackResult> Rollback(App& app, const RollbackRequest& request,
                                        absl::FunctionRef<bool()> cancelled) {
  RETURN_IF_ERROR(CheckBareName(request.model));
  absl::StatusOr<RollbackResult> result = RunRollback(app, request, cancelled);
  RETURN_IF_ERROR(AboutModel(request.model, result.status()));
  return result;
}

absl::StatusOr<ModelState> Freeze(App& app, const std::string& name, const std::string& actor) {
  RETURN_IF_ERROR(CheckBareName(name));
  ASSIGN_OR_RETURN(const auto served, app.models().Load({name}));
  const auto* live = dynamic_cast<const LiveModel*>(served.get());
  if (live == nullptr)
    return AboutModel(name, absl::FailedPreconditionError("it has no live head"));
  ModelState state;
  uint64_t rows = 0;
  ASSIGN_OR_RETURN(const TrainedModel copy, DecodeModel(live->Export(state, rows), app.catalog()));
  ASSIGN_OR_RETURN(const uint32_t version,
                   app.models().Add({.name = name,
                                     .trained = copy,
                                     .rows = rows,
                                     .origin = "frozen",
                                     .lineage = live->LineageAt(state.position),
                                     .actor = actor}));
  return ModelState{name, version};
}

absl::StatusOr<History> GetHistory(App& app, const std::string& name) {
  static constexpr int kProducersShown = 200;
  ASSIGN_OR_RETURN(const ModelRef ref, ParseModelRef(name));
  return app.database().ReadValue([&](Sql& sql) -> absl::StatusOr<History> {
    ASSIGN_OR_RETURN(const ModelRecord model, FindModel(sql, ref.name));
    History history{ListEvents(sql, model.id), ListProducers(sql, model.id, kProducersShown)};
    if (model.head) {
      ASSIGN_OR_RETURN(history.log, KeptLog::Read(sql, ref.name));
    }
    return history;
  });
}

}  // namespace learnd
