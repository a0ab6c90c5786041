#include "server/app/prediction.h"

#include <random>

#include "core/data/convert.h"
#include "core/data/groups.h"
#include "server/app/names.h"

namespace learnd {
namespace {

constexpr size_t kSliceRows = 8192;
// A small request to a model of many classes could otherwise ask for gigabytes.
constexpr size_t kMostOutputBytes = 256 << 20;
constexpr uint32_t kMostSuggestions = 1000;

absl::Status CheckPosition(const ModelState& state, uint64_t min_position) {
  // A version is final, and one that replaced a live head is later than all of its updates.
  if (state.version != 0 || state.position >= min_position) return absl::OkStatus();
  return absl::OutOfRangeError(absl::StrCat("it is at position ", state.position,
                                            ", before min_position ", min_position,
                                            "; use the position of an acknowledgement"));
}

absl::Status CheckOutputSize(const Model& model, const Table& rows, PredictContext context) {
  if (rows.rows() <= kSliceRows) return absl::OkStatus();
  ASSIGN_OR_RETURN(const Table first, model.Predict(rows.Slice(0, 1), context));
  size_t row_bytes = 2 * sizeof(double) * context.top;
  for (const NamedColumn& named : first.columns())
    row_bytes += sizeof(double) * named.column.width();
  if (row_bytes * rows.rows() <= kMostOutputBytes) return absl::OkStatus();
  return absl::ResourceExhaustedError(
      absl::StrCat("the reply would be over ", kMostOutputBytes >> 20, " MiB; send at most ",
                   kMostOutputBytes / row_bytes, " rows at a time"));
}

absl::StatusOr<Table> PredictWith(const Model& model, const Table& rows, PredictContext& context) {
  if (!(context.interval >= 0 && context.interval < 1)) {
    return Invalid("the interval must be between 0 and 1, such as 0.95");
  }
  if (context.top > kMostSuggestions) return Invalid("top may be at most ", kMostSuggestions);
  RETURN_IF_ERROR(CheckOutputSize(model, rows, context));
  ASSIGN_OR_RETURN(Table output, model.Predict(rows, context));
  if (context.top > 0 && output.Find("items") == nullptr) {
    return absl::FailedPreconditionError(
        "it suggests no items; recommender and association_rules do");
  }
  if (context.interval > 0 && output.Find("lower") == nullptr) {
    return absl::FailedPreconditionError(
        "it gives no prediction intervals; linear does, with l1=0, l2=0 and solver=direct");
  }
  if (context.explain && output.columns().size() <= model.signature().task->outputs.size()) {
    return absl::FailedPreconditionError("its learner gives no explanations");
  }
  return output;
}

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

absl::StatusOr<Metrics> Score(const Model& model, DataReader& reader,
                              const EvaluationRequest& request,
                              absl::FunctionRef<bool()> cancelled) {
  const Task& task = *model.signature().task;
  if (task.make_scorer == nullptr) return Invalid("a ", task.name, " has no metrics");
  if (reader.record().rows == 0) return Invalid("the data has no rows");
  Dataset truth;
  const std::unique_ptr<Scorer> scorer =
      task.make_scorer({.positive_label = request.positive_label});
  GroupCutter cutter(GroupColumn(model.signature().roles));
  for (size_t done = 0;;) {
    ASSIGN_OR_RETURN(const std::optional<Table> chunk, reader.Next());
    if (chunk) {
      ASSIGN_OR_RETURN(truth.use.roles,
                       ChooseRoles(model.signature(), reader.use(), request.roles, *chunk));
      for (const auto& [role, name] : truth.use.roles) {
        if (chunk->Find(name) == nullptr) return AbsentColumnError(*chunk, name);
      }
    }
    ASSIGN_OR_RETURN(const auto pieces, chunk ? cutter.Add(*chunk, kSliceRows) : cutter.Finish());
    for (const Table& piece : pieces) {
      if (cancelled()) return absl::CancelledError("the call was cancelled");
      if (piece.rows() == 0) continue;
      truth.table = piece;
      PredictContext context{.for_scoring = true};
      const absl::StatusOr<Table> output = model.Predict(truth.table, context);
      const absl::Status status = output.ok() ? scorer->Add(*output, truth) : output.status();
      RETURN_IF_ERROR(done == 0 ? status : WithContext(absl::StrCat("after row ", done), status));
      done += truth.table.rows();
    }
    if (!chunk) return scorer->Result();
  }
}

}  // namespace

absl::StatusOr<std::shared_ptr<ServedModel>> LoadModel(App& app, absl::string_view ref,
                                                       uint64_t min_position) {
  ASSIGN_OR_RETURN(const ModelRef parsed, ParseModelRef(ref));
  return app.models().Load(parsed, min_position);
}

absl::StatusOr<Prediction> Predict(App& app, const ServedModel& model, const Table& rows,
                                   const PredictOptions& options) {
  thread_local std::mt19937_64 entropy(std::random_device{}());
  PredictContext context{.interval = options.interval,
                         .explain = options.explain,
                         .top = options.top,
                         .entropy = entropy() | 1};
  ModelState answered;
  absl::StatusOr<Table> output;
  model.Read([&](const Model& current, const ModelState& state) {
    answered = state;
    const absl::Status position = CheckPosition(state, options.min_position);
    output = position.ok() ? PredictWith(current, rows, context) : position;
  });
  RETURN_IF_ERROR(AboutModel(model.name(), output.status()));
  app.telemetry().Predicted(rows.rows(), context.unseen_categories);
  return Prediction{std::move(answered), *std::move(output)};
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
  absl::StatusOr<Metrics> metrics;
  served->Read([&](const Model& model, const ModelState&) {
    metrics = Score(model, *reader, request, cancelled);
  });
  RETURN_IF_ERROR(AboutModel(served->name(), metrics.status()));
  return Evaluation{served->state(), *std::move(metrics)};
}

}  // namespace learnd
