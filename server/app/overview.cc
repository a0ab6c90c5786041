#include "server/app/overview.h"

#include <algorithm>

#include "core/math/kernels/cpu_level.h"
#include "server/storage/dataset_records.h"

namespace learnd {
namespace {

constexpr size_t kMostHeadsWithSeries = 200;

void AddLiveGauges(const LiveModel& live, const LiveModel::Lag& lag, std::vector<Gauge>& gauges) {
  const std::pair<std::string, std::string> model = {"model", live.name()};
  gauges.emplace_back("learnd_live_position", "Rows of its log that a live head reflects.",
                      std::vector{model}, live.state().position);
  gauges.emplace_back("learnd_live_lag_rows", "Rows in its log that a live head has yet to learn.",
                      std::vector{model}, lag.rows);
  for (const Metric& metric : live.RecentMetrics().values) {
    gauges.push_back({"learnd_live_quality",
                      "Scores of a live head's latest rows, taken before learning each.",
                      {model, {"metric", metric.name}},
                      metric.value});
  }
}

}  // namespace

absl::string_view BuildVersion() { return LEARND_VERSION; }

absl::StatusOr<Overview> GetOverview(App& app) {
  Overview overview{.version = std::string(BuildVersion()),
                    .cpu_level = kernels::CpuLevel(),
                    .resources = app.options().resources,
                    .uptime_seconds = app.uptime_seconds(),
                    .resident_bytes = ResidentBytes(),
                    .jobs = app.jobs().counts()};
  RETURN_IF_ERROR(app.database().Read([&](Sql& sql) {
    overview.models = CountModels(sql);
    overview.datasets = CountDatasets(sql);
    return absl::OkStatus();
  }));
  return overview;
}

Gauge StoreGauge(bool up) {
  return {"learnd_store_up",
          "0 while the store cannot be reached, and otherwise 1.",
          {},
          up ? 1.0 : 0.0};
}

std::vector<Gauge> ReadGauges(App& app) {
  std::vector<Gauge> gauges;
  std::vector<std::shared_ptr<ServedModel>> loaded = app.models().Loaded();
  std::ranges::sort(loaded, {}, &ServedModel::name);
  size_t bytes = 0;
  size_t heads = 0;
  size_t quarantined = 0;
  double lag_seconds = 0;
  for (const std::shared_ptr<ServedModel>& served : loaded) {
    served->Read([&](const Model& model, const ModelState&) { bytes += model.MemoryBytes(); });
    auto* live = dynamic_cast<LiveModel*>(served.get());
    if (live == nullptr) continue;
    quarantined += live->Health().ok() ? 0 : 1;
    const LiveModel::Lag lag = live->lag();
    lag_seconds = std::max(lag_seconds, lag.seconds);
    if (++heads <= kMostHeadsWithSeries) AddLiveGauges(*live, lag, gauges);
  }
  const auto add = [&](const char* name, const char* help, auto value) {
    gauges.push_back({name, help, {}, static_cast<double>(value)});
  };
  const JobQueue::Counts jobs = app.jobs().counts();
  add("learnd_jobs_queued", "Training jobs that are waiting.", jobs.queued);
  add("learnd_jobs_running", "Training jobs that are running.", jobs.running);
  add("learnd_models_loaded", "Versions and live heads in memory.", loaded.size());
  add("learnd_models_loaded_bytes", "Memory of the loaded models.", bytes);
  add("learnd_models_quarantined", "Loaded live heads whose log could not be replayed.",
      quarantined);
  add("learnd_replica_lag_seconds", "Loaded live heads have learned all that is older than this.",
      lag_seconds);
  gauges.push_back(StoreGauge(app.database().reachable()));
  add("learnd_resident_memory_bytes", "Resident memory of the process.", ResidentBytes());
  add("learnd_memory_limit_bytes", "The memory that the server plans for.",
      app.options().resources.memory_bytes);
  return gauges;
}

}  // namespace learnd
