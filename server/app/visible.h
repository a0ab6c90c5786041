#pragma once

#include "server/app/access.h"
#include "server/app/model_admin.h"
#include "server/storage/dataset_records.h"

// Listings and jobs, as far as a caller's limit on names lets it see them. All may wait for the
// disk.

namespace learnd {

// One page, which is empty only at the end.
absl::StatusOr<std::vector<ModelSummary>> VisibleModels(App& app, const Caller& caller,
                                                        const std::string& after);
absl::StatusOr<std::vector<DatasetRecord>> VisibleDatasets(App& app, const Caller& caller,
                                                           const std::string& after);
absl::StatusOr<std::vector<JobRecord>> VisibleJobs(App& app, const Caller& caller);
std::vector<Gauge> VisibleGauges(App& app, const Caller& caller);

absl::Status CheckJob(App& app, const Caller& caller, uint64_t id);

}  // namespace learnd
