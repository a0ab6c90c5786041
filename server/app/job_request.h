#pragma once

#include "server/app/datasets.h"

// A training or an analysis, on its way from a call to the server that runs it.

namespace learnd {

struct JobRequest {
  std::string model;  // The name to add a version to, or else what an analysis examines, if any.
  Recipe recipe;
  DataSource data;
  ColumnUse columns;
  LivePolicy live = LivePolicy::kUnspecified;
  std::string actor;
  std::string analysis;  // Empty for a training.
  Settings options;      // Of the analysis.
};

// Queues a checked request, whose data `reader` has, and returns the job's id.
absl::StatusOr<uint64_t> SubmitJob(App& app, const JobRequest& request,
                                   const std::shared_ptr<DataReader>& reader);

// Runs a job that SubmitJob stored, on this server or another.
absl::Status RunStoredJob(App& app, const std::string& request, JobContext& context,
                          JobRecord& job);

// For JobRecord::findings, which must fit in one message.
absl::Status CheckFindings(const std::string& findings);

}  // namespace learnd
