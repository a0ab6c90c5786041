#pragma once

#include "server/app/access.h"
#include "server/app/job_request.h"

// Jobs that have findings and store no model.

namespace learnd {

// Checks what can be checked at once, queues a job and returns its id.
absl::StatusOr<uint64_t> StartAnalysis(App& app, const Caller& caller, JobRequest request);
absl::Status RunAnalysis(App& app, const JobRequest& request, DataReader& reader,
                         JobContext& context, JobRecord& job);

}  // namespace learnd
