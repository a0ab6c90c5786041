#pragma once

#include "server/app/app.h"

namespace learnd {

struct LateLabels {
  std::string model;  // A bare name.
  LogBatch batch;     // Its producer, sequence, cursor and actor.
  // Has the ids of kept predictions, and some of the model's role columns.
  Table table;
  Settings roles;  // Role to column of `table`, where that is not the model's own name for it.
};

// Scores the predictions that were served, also with `scorer` if it is not null, and has the live
// head learn the rows if there is one. Only the first label of a prediction counts. Waits for the
// disk.
absl::StatusOr<UpdateOutcome> ApplyLateLabels(App& app, const LateLabels& labels, Scorer* scorer);

}  // namespace learnd
