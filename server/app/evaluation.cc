#include "server/app/evaluation.h"

#include "core/data/convert.h"
#include "core/data/groups.h"
#include "server/app/names.h"
#include "server/app/prediction.h"
#include "server/app/shared_batch.h"

namespace learnd {
namespace {

constexpr size_t kSliceRows = 8192;

// The request's roles override the data set's, which override the model's. Of those, the weight
// does not carry over, nor an optional role whose column `rows` lacks.
absl::StatusOr<Settings> ChooseRoles(const Signature& signature, const ColumnUse& stored,
                                     Settings given, const Table& rows) {
  Settings roles;
  for (const Task::Role& role : signature.task->roles) {
    const auto own = signature.roles.find(role.name);
    if (own != signature.roles.end() && role.name != kWeightRole &&
        (role.required || rows.Find(own->second.name) != nullptr)) {
      roles[role.name] = own->second.name;
    }
    if (stored.roles.contains(role.name)) roles[role.name] = stored.roles.at(role.name);
    if (auto named = given.extract(role.name)) roles[role.name] = named.mapped();
  }
  if (!given.empty()) {
    return Invalid(signature.task->name, " has no role ", Quoted(given.begin()->first));
  }
  return roles;
}

}  // namespace

absl::Status ForEachSlice(const Signature& signature, DataReader& reader, const Settings& roles,
                          absl::FunctionRef<bool()> cancelled,
                          absl::FunctionRef<absl::Status(const Dataset&)> visit) {
  if (reader.record().rows == 0) return Invalid("the data has no rows");
  Dataset truth;
  GroupCutter cutter(GroupColumn(signature.roles));
  for (size_t done = 0;;) {
    ASSIGN_OR_RETURN(const std::optional<Table> chunk, reader.Next());
    if (chunk) {
      ASSIGN_OR_RETURN(truth.use.roles, ChooseRoles(signature, reader.use(), roles, *chunk));
      for (const auto& [role, name] : truth.use.roles) {
        if (chunk->Find(name) == nullptr) return AbsentColumnError(*chunk, name);
      }
    }
    ASSIGN_OR_RETURN(const auto pieces, chunk ? cutter.Add(*chunk, kSliceRows) : cutter.Finish());
    for (const Table& piece : pieces) {
      if (cancelled()) return absl::CancelledError("the call was cancelled");
      if (piece.rows() == 0) continue;
      truth.table = piece;
      const absl::Status status = visit(truth);
      RETURN_IF_ERROR(done == 0 ? status : WithContext(absl::StrCat("after row ", done), status));
      done += piece.rows();
    }
    if (!chunk) return absl::OkStatus();
  }
}

absl::Status Score(const ServedModel& model, const Dataset& truth, Scorer& scorer, int threads) {
  absl::StatusOr<Table> output;
  model.Read([&](const Model& current, const ModelState&) {
    PredictContext context{.for_scoring = true};
    output = PredictShared(current, truth.table, context, threads);
  });
  return output.ok() ? scorer.Add(*output, truth) : output.status();
}

absl::StatusOr<Evaluation> Evaluate(App& app, EvaluationRequest request,
                                    absl::FunctionRef<bool()> cancelled) {
  ASSIGN_OR_RETURN(const auto reader, DataReader::Open(app, std::move(request.data)));
  ASSIGN_OR_RETURN(std::shared_ptr<ServedModel> served, LoadModel(app, request.model));
  if (ModelState state = served->state(); state.version == 0) {
    // On a copy, so that the live head goes on learning.
    ASSIGN_OR_RETURN(TrainedModel copy, DecodeModel(served->Export(state), app.catalog()));
    served = std::make_shared<ServedModel>(state, std::move(copy));
  }
  const Task& task = *served->signature().task;
  if (task.make_scorer == nullptr)
    return AboutModel(served->name(), Invalid("a ", task.name, " has no metrics"));
  const std::unique_ptr<Scorer> scorer =
      task.make_scorer({.positive_label = request.positive_label});
  const absl::Status scored = ForEachSlice(
      served->signature(), *reader, request.roles, cancelled, [&](const Dataset& truth) {
        return Score(*served, truth, *scorer, app.options().resources.threads);
      });
  absl::StatusOr<Metrics> metrics = scored.ok() ? scorer->Result() : scored;
  RETURN_IF_ERROR(AboutModel(served->name(), metrics.status()));
  return Evaluation{served->state(), *std::move(metrics)};
}

}  // namespace learnd
