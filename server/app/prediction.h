#pragma once

#include "server/app/datasets.h"

namespace learnd {

struct PredictOptions {
  uint64_t min_position = 0;
  double interval = 0;
  bool explain = false;
  uint32_t top = 0;
};

struct Prediction {
  ModelState state;
  Table table;
};

// May wait for the disk. `ref` is "name", "name@3" or "name@alias".
absl::StatusOr<std::shared_ptr<ServedModel>> LoadModel(App& app, absl::string_view ref,
                                                       uint64_t min_position = 0);

// Never waits for the disk.
absl::StatusOr<Prediction> Predict(App& app, const ServedModel& model, const Table& rows,
                                   const PredictOptions& options);

struct EvaluationRequest {
  std::string model;
  DataSource data;
  std::map<std::string, std::string> roles;
  std::string positive_label;
};

struct Evaluation {
  ModelState state;
  Metrics metrics;
};

// Scores every row with one state of the model. `cancelled` is asked between slices of rows.
absl::StatusOr<Evaluation> Evaluate(App& app, EvaluationRequest request,
                                    absl::FunctionRef<bool()> cancelled);

}  // namespace learnd
