#pragma once

#include "server/app/datasets.h"

namespace learnd {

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

// Gives `visit` the data a slice at a time, with the roles that `signature` is scored by.
absl::Status ForEachSlice(const Signature& signature, DataReader& reader, const Settings& roles,
                          absl::FunctionRef<bool()> cancelled,
                          absl::FunctionRef<absl::Status(const Dataset&)> visit);

// Adds the model's predictions of `truth` to `scorer`.
absl::Status Score(const ServedModel& model, const Dataset& truth, Scorer& scorer, int threads);

}  // namespace learnd
