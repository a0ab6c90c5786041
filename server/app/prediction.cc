#include "server/app/prediction.h"

#include <random>

#include "core/data/prediction_id.h"
#include "server/app/kept_rows.h"
#include "server/app/names.h"
#include "server/app/shared_batch.h"
#include "server/models/split_model.h"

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

absl::StatusOr<Table> PredictWith(const Model& model, const Table& rows, PredictContext& context,
                                  int threads) {
  if (!(context.interval >= 0 && context.interval < 1)) {
    return Invalid("the interval must be between 0 and 1, such as 0.95");
  }
  if (context.top > kMostSuggestions) return Invalid("top may be at most ", kMostSuggestions);
  RETURN_IF_ERROR(CheckOutputSize(model, rows, context));
  ASSIGN_OR_RETURN(Table output, PredictShared(model, rows, context, threads));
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

struct Answer : Prediction {
  uint64_t unseen_categories = 0;
};

absl::StatusOr<Answer> AnswerOf(const ServedModel& model, const Table& rows,
                                const PredictOptions& options, int threads) {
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
    output = position.ok() ? PredictWith(current, rows, context, threads) : position;
  });
  RETURN_IF_ERROR(output.status());
  return Answer{{std::move(answered), *std::move(output)}, context.unseen_categories};
}

absl::StatusOr<Answer> AnswerOf(const SplitModel::Side& side, const Table& rows,
                                const PredictOptions& options, int threads) {
  const Stopwatch stopwatch;
  absl::StatusOr<Answer> answer = AnswerOf(*side.model, rows, options, threads);
  side.seconds += stopwatch.Seconds();
  ++side.calls;
  side.rows += answer.ok() ? rows.rows() : 0;
  side.failures += answer.ok() ? 0 : 1;
  return answer;
}

// The incumbent answers for a candidate that fails. If both answer, `kept` gets the two.
absl::StatusOr<Answer> AnswerOf(const SplitModel& split, const Table& rows,
                                const PredictOptions& options, int threads, KeptRows& kept) {
  if (!split.TakeTurn()) return AnswerOf(split.incumbent(), rows, options, threads);
  absl::StatusOr<Answer> candidate = AnswerOf(split.candidate(), rows, options, threads);
  const bool serves_candidate = candidate.ok() && !split.record().shadow;
  if (serves_candidate && !options.keep) return candidate;
  const absl::StatusOr<Answer> incumbent = AnswerOf(split.incumbent(), rows, options, threads);
  if (candidate.ok() && incumbent.ok()) {
    kept.answers = {{incumbent->state.version, incumbent->table},
                    {candidate->state.version, candidate->table}};
    kept.served = serves_candidate ? 1 : 0;
  }
  return serves_candidate ? candidate : incumbent;
}

absl::Status KeepAndAddIds(App& app, KeptRows kept, Prediction& prediction) {
  if (kept.answers.empty()) kept.answers = {{prediction.state.version, prediction.table}};
  std::vector columns(prediction.table.columns().begin(), prediction.table.columns().end());
  ASSIGN_OR_RETURN(columns.emplace_back(kPredictionIdColumn).column,
                   Keep(app, prediction.state.name, kept));
  ASSIGN_OR_RETURN(prediction.table, Table::Checked(std::move(columns)));
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<std::shared_ptr<ServedModel>> LoadModel(App& app, absl::string_view ref,
                                                       uint64_t min_position) {
  ASSIGN_OR_RETURN(const ModelRef parsed, ParseModelRef(ref));
  return app.models().Load(parsed, min_position);
}

absl::StatusOr<Prediction> Predict(App& app, const ServedModel& model, const Table& rows,
                                   const PredictOptions& options) {
  KeptRows kept;
  const int threads = app.options().resources.threads;
  const std::shared_ptr<const ServedModel> stand_in = model.StandIn();
  const SplitModel* split = model.split();
  absl::StatusOr<Answer> answer =
      split != nullptr ? AnswerOf(*split, rows, options, threads, kept)
                       : AnswerOf(stand_in ? *stand_in : model, rows, options, threads);
  RETURN_IF_ERROR(AboutModel(model.name(), answer.status()));
  if (options.keep) {
    kept.inputs = rows;
    RETURN_IF_ERROR(AboutModel(model.name(), KeepAndAddIds(app, std::move(kept), *answer)));
  }
  app.telemetry().Predicted(rows.rows(), answer->unseen_categories);
  if (app.options().monitoring) model.monitor().inputs.Add(rows, answer->unseen_categories);
  return Prediction{std::move(answer->state), std::move(answer->table)};
}

}  // namespace learnd
