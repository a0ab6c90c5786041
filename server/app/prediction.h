#pragma once

#include "server/app/app.h"

namespace learnd {

struct PredictOptions {
  uint64_t min_position = 0;
  double interval = 0;
  bool explain = false;
  uint32_t top = 0;
  bool keep = false;  // Store the rows for late labels, and add their ids.
};

struct Prediction {
  ModelState state;
  Table table;
};

// May wait for the disk. `ref` is "name", "name@3" or "name@alias".
absl::StatusOr<std::shared_ptr<ServedModel>> LoadModel(App& app, absl::string_view ref,
                                                       uint64_t min_position = 0);

// Follows a guard or a split of traffic. Waits for the disk only to keep the rows.
absl::StatusOr<Prediction> Predict(App& app, const ServedModel& model, const Table& rows,
                                   const PredictOptions& options);

}  // namespace learnd
