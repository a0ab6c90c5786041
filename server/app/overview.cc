#include "server/app/overview.h"

#include <algorithm>

#include "core/math/kernels/cpu_level.h"
#include "server/models/split_model.h"
#include "server/storage/dataset_records.h"

namespace learnd {
namespace {

// Of each kind: heads, versions that have had rows, and splits.
constexpr size_t kMostWithSeries = 200;
// So that the versions of one name cannot crowd out other models.
constexpr size_t kMostVersionsOfAName = 10;

// Adds series that share some labels.
struct Series {
  std::vector<Gauge>& gauges;
  std::vector<std::pair<std::string, std::string>> labels;

  Series With(const char* name, std::string value) const {
    Series more = *this;
    more.labels.emplace_back(name, std::move(value));
    return more;
  }
  void Add(const char* name, const char* help, auto value) const {
    gauges.push_back({name, help, labels, static_cast<double>(value)});
  }
};

// False, having added nothing, for a version that has seen no rows.
bool AddMonitorGauges(const ServedModel& model, const Series& named) {
  const uint32_t version = model.state().version;
  const QualityWatch::Report learned = model.monitor().learned.Read();
  const QualityWatch::Report served = model.monitor().served.Read();
  const InputWatch::Report inputs = model.monitor().inputs.Read();
  if (version != 0 && !inputs.any_rows && served.metrics.rows == 0) return false;
  for (const auto& [metric, value] : learned.metrics.values) {
    named.With("metric", metric)
        .Add("learnd_live_quality",
             "Scores of a live head's latest rows, taken before learning each.", value);
  }
  const Series series = named.With("version", version == 0 ? "live" : absl::StrCat(version));
  for (const auto& [metric, value] : served.metrics.values) {
    series.With("metric", metric)
        .Add("learnd_served_quality", "Scores of the latest predictions to get late labels.",
             value);
  }
  const char* help = "1 for an hour after drift was found, and otherwise 0.";
  series.With("in", "errors")
      .Add("learnd_drift", help, IsRecentDrift(std::max(learned.rise_time, served.rise_time)));
  series.With("in", "inputs").Add("learnd_drift", help, inputs.drifting());
  series.Add("learnd_missing_ratio", "The share of recent input cells that were missing.",
             inputs.missing_rate);
  series.Add("learnd_unseen_categories_per_row",
             "Categories new to the model, in a recently predicted row.", inputs.unseen_categories);
  return true;
}

void AddLiveGauges(const LiveModel& live, const LiveModel::Lag& lag, const Series& named) {
  named.Add("learnd_live_position", "Rows of its log that a live head reflects.",
            live.state().position);
  named.Add("learnd_live_lag_rows", "Rows in its log that a live head has yet to learn.", lag.rows);
  named.Add("learnd_live_guarded", "1 while a guard serves an earlier state, and otherwise 0.",
            live.StandIn() != nullptr);
  AddMonitorGauges(live, named);
}

void AddSplitGauges(const SplitModel& split, const Series& named) {
  for (const SplitModel::Side* side : {&split.incumbent(), &split.candidate()}) {
    const char* name = side == &split.incumbent() ? "incumbent"
                       : split.record().shadow    ? "shadow"
                                                  : "canary";
    const Series series = named.With("alias", split.record().alias).With("side", name);
    series.Add("learnd_split_calls_total", "Calls that one side of a split was given.",
               side->calls.load());
    series.Add("learnd_split_rows_total", "Rows that one side of a split predicted.",
               side->rows.load());
    series.Add("learnd_split_failures_total", "Calls that one side of a split failed.",
               side->failures.load());
    series.Add("learnd_split_seconds_total", "Time that one side of a split took.",
               side->seconds.load());
  }
}

}  // namespace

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
  // Of one name's versions, the latest come first.
  std::ranges::reverse(loaded);
  std::map<std::string, size_t> versions_by_name;
  std::ranges::stable_sort(loaded, {}, &ServedModel::name);
  size_t bytes = 0;
  size_t heads = 0;
  size_t versions = 0;
  size_t splits = 0;
  size_t quarantined = 0;
  double lag_seconds = 0;
  for (const std::shared_ptr<ServedModel>& served : loaded) {
    const Series named{gauges, {{"model", served->name()}}};
    if (served->split() != nullptr) {
      if (++splits <= kMostWithSeries) AddSplitGauges(*served->split(), named);
      continue;
    }
    served->Read([&](const Model& model, const ModelState&) { bytes += model.MemoryBytes(); });
    auto* live = dynamic_cast<LiveModel*>(served.get());
    if (live == nullptr) {
      size_t& own = versions_by_name[served->name()];
      if (versions < kMostWithSeries && own < kMostVersionsOfAName &&
          AddMonitorGauges(*served, named)) {
        ++versions;
        ++own;
      }
      continue;
    }
    quarantined += live->Health().ok() ? 0 : 1;
    const LiveModel::Lag lag = live->lag();
    lag_seconds = std::max(lag_seconds, lag.seconds);
    if (++heads <= kMostWithSeries) AddLiveGauges(*live, lag, named);
  }
  const auto add = [&](const char* name, const char* help, auto value) {
    Series{gauges}.Add(name, help, value);
  };
  const JobQueue::Counts jobs = app.jobs().counts();
  add("learnd_jobs_queued", "Training jobs that are waiting.", jobs.queued);
  add("learnd_jobs_running", "Training jobs that are running.", jobs.running);
  add("learnd_models_loaded", "Versions and live heads in memory.", loaded.size() - splits);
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
