#pragma once

#include "client/cli/command_data.h"

// What the commands that start or follow a job share.

namespace learnd::client {

// The rows of a command's DATA, to be sent once.
struct JobData {
  OpenedData opened;
  Data data;
};
absl::StatusOr<JobData> OpenJobData(const Client& client, const std::string& data,
                                    const ReadOptions& read);

// Draws a progress bar, or with `detach` leaves the job as soon as it has started.
Client::JobWatcher JobProgress(bool detach = false);

// Prints its notes and result, or how to follow it if it has not ended.
absl::Status PrintJob(bool json, const absl::StatusOr<Job>& job);

}  // namespace learnd::client
