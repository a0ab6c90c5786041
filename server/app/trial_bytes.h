#pragma once

#include "core/evaluate/trials.h"

// Trials and their results, as servers of the same build pass them to each other.

namespace learnd {

// Without its deadline, which is by the offering job's clock.
void SaveTrialPlan(const TrialPlan& plan, StateWriter state);
absl::StatusOr<TrialPlan> LoadTrialPlan(const StateReader& state, size_t data_rows);

// Of a trial that succeeded.
std::string SaveTrialResult(const TrialResult& result);
absl::StatusOr<TrialResult> LoadTrialResult(absl::string_view bytes);

}  // namespace learnd
