#include "server/app/trial_bytes.h"

#include "core/model/trained_model.h"
#include "proto/table_bytes.h"
#include "server/models/lineage.h"

namespace learnd {

// Many trials share each set of rows, so each is written once.
void SaveTrialPlan(const TrialPlan& plan, StateWriter state) {
  state.Texts("labels", plan.labels.span());
  state.Text("positive_label", plan.positive_label);
  state.Array("keeps", std::array<uint8_t, 3>{plan.keeps_predictions, plan.scores_training,
                                              plan.keeps_coefficients});
  std::map<std::pair<const uint32_t*, size_t>, uint32_t> numbers;
  std::vector<uint32_t> sets;
  for (size_t i = 0; i < plan.trials.size(); ++i) {
    const Trial& trial = plan.trials[i];
    SaveRecipe(trial.recipe, state.Child(absl::StrCat("recipe", i)));
    for (const RowSet* rows : {&trial.split.pool, &trial.split.held_out}) {
      const auto [entry, added] = numbers.try_emplace({rows->data(), rows->size()}, numbers.size());
      if (added) state.Array(absl::StrCat("rows", entry->second), rows->span());
      sets.push_back(entry->second);
    }
  }
  state.Array("sets", sets);
}

absl::StatusOr<TrialPlan> LoadTrialPlan(const StateReader& state, size_t data_rows) {
  ASSIGN_OR_RETURN(std::vector<std::string> labels, state.Texts("labels"));
  ASSIGN_OR_RETURN(std::string positive_label, state.Text("positive_label"));
  ASSIGN_OR_RETURN(const auto keeps, state.Array<uint8_t>("keeps", 3));
  TrialPlan plan = {.labels = std::move(labels),
                    .positive_label = std::move(positive_label),
                    .keeps_predictions = keeps[0] != 0,
                    .scores_training = keeps[1] != 0,
                    .keeps_coefficients = keeps[2] != 0};
  ASSIGN_OR_RETURN(const auto numbers, state.Array<uint32_t>("sets"));
  std::map<uint32_t, RowSet> sets;
  for (const uint32_t number : numbers) {
    if (sets.contains(number)) continue;
    ASSIGN_OR_RETURN(auto rows, state.Array<uint32_t>(absl::StrCat("rows", number)));
    if (!rows.empty() && std::ranges::max(rows) >= data_rows) {
      return state.Damaged("a trial has rows that the data lacks");
    }
    sets[number] = std::move(rows);
  }
  for (size_t i = 0; i < numbers.size() / 2; ++i) {
    ASSIGN_OR_RETURN(Recipe recipe, LoadRecipe(state.Child(absl::StrCat("recipe", i))));
    plan.trials.push_back({std::move(recipe), {sets[numbers[2 * i]], sets[numbers[2 * i + 1]]}});
  }
  return plan;
}

std::string SaveTrialResult(const TrialResult& result) {
  StateWriter state;
  state.Scalar("training_rows", result.training_rows);
  SaveMetrics(result.held_out, state.Child("held_out"));
  SaveMetrics(result.training, state.Child("training"));
  state.Text("predictions", SerializeTable(result.predictions));
  state.Text("coefficients", result.coefficients);
  state.Texts("notes", result.notes);
  state.Scalar("seconds", result.seconds);
  return std::move(state).Finish();
}

absl::StatusOr<TrialResult> LoadTrialResult(absl::string_view bytes) {
  ASSIGN_OR_RETURN(const StateReader state, StateReader::Open(bytes));
  TrialResult result;
  ASSIGN_OR_RETURN(result.training_rows, state.Scalar<uint64_t>("training_rows"));
  ASSIGN_OR_RETURN(result.held_out, LoadMetrics(state.Child("held_out")));
  ASSIGN_OR_RETURN(result.training, LoadMetrics(state.Child("training")));
  ASSIGN_OR_RETURN(const std::string predictions, state.Text("predictions"));
  ASSIGN_OR_RETURN(result.predictions, ParseTable(predictions));
  ASSIGN_OR_RETURN(result.coefficients, state.Text("coefficients"));
  ASSIGN_OR_RETURN(result.notes, state.Texts("notes"));
  ASSIGN_OR_RETURN(result.seconds, state.Scalar<double>("seconds"));
  return result;
}

}  // namespace learnd
