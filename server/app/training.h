#pragma once

#include "server/app/access.h"
#include "server/app/datasets.h"

namespace learnd {

struct TrainingRequest {
  std::string model;
  Recipe recipe;  // With no learner, one is chosen from the data.
  DataSource data;
  ColumnUse columns;
  LivePolicy live = LivePolicy::kUnspecified;
  std::string actor;
};

// Checks what can be checked at once, queues a job and returns its id.
absl::StatusOr<uint64_t> StartTraining(App& app, const Caller& caller, TrainingRequest request);

// Runs a job that StartTraining stored, on this server or another.
absl::Status RunStoredTraining(App& app, const std::string& request, JobContext& context,
                               JobRecord& job);

// Fits are stored with the task that they turned out to have, in place of "auto".
TrainedModel WithResolvedRecipe(Recipe resolved, std::unique_ptr<Model> model);

}  // namespace learnd
