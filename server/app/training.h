#pragma once

#include "server/app/access.h"
#include "server/app/job_request.h"

namespace learnd {

// Checks what can be checked at once, queues a job and returns its id.
absl::StatusOr<uint64_t> StartTraining(App& app, const Caller& caller, JobRequest request);
absl::Status RunTraining(App& app, const JobRequest& request, DataReader& reader,
                         JobContext& context, JobRecord& job);

// `recipe` expanded and checked, with the default learner if it names none and its stored models
// pinned.
absl::StatusOr<Recipe> AdmitRecipe(App& app, const Caller& caller, const Recipe& recipe);

// Fits are stored with the task that they turned out to have, in place of "auto".
TrainedModel WithResolvedRecipe(Recipe resolved, std::unique_ptr<Model> model);

// Tells, from a sample of the targets, whether `data` is what `model` was fitted on. Empty if
// either has no target.
std::string TargetDigest(const Model& model, const Dataset& data);
inline constexpr char kTargetDigestFact[] = "target_digest";

}  // namespace learnd
