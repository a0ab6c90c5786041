#pragma once

#include "server/app/app.h"
#include "server/runtime/version.h"

// How the server as a whole stands.

namespace learnd {

struct Overview {
  std::string version;
  std::string cpu_level;
  Resources resources;
  double uptime_seconds = 0;
  uint64_t resident_bytes = 0;
  uint64_t models = 0;
  uint64_t datasets = 0;
  JobQueue::Counts jobs;
};

absl::StatusOr<Overview> GetOverview(App& app);

Gauge StoreGauge(bool up);
// The metrics that are read from the server's state rather than counted as things happen.
std::vector<Gauge> ReadGauges(App& app);

}  // namespace learnd
