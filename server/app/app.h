#pragma once

#include <filesystem>
#include <memory>
#include <thread>

#include "server/app/held_uploads.h"
#include "server/app/table_cache.h"
#include "server/jobs/job_queue.h"
#include "server/models/model_store.h"
#include "server/storage/lease.h"
#include "server/telemetry/telemetry.h"

namespace learnd {

struct AppOptions {
  std::filesystem::path data_dir;
  Resources resources;
  int concurrent_jobs = 2;
  Retention retention;
  uint64_t snapshot_log_bytes = 64 << 20;
  std::string store_url;  // Empty for the store in `data_dir`.
  double lease_seconds = 10;
  bool monitoring = true;

  StoreLocation store() const { return {data_dir, store_url}; }
};

// The parts that the use cases of this folder work on, whichever protocol calls them.
class App {
 public:
  // `catalog` and `telemetry` must outlive the app. UNAVAILABLE if trying again may help.
  static absl::StatusOr<std::unique_ptr<App>> Open(const AppOptions& options,
                                                   const Catalog& catalog, Telemetry& telemetry);
  // Stops the jobs and snapshots every live head. No call may still be running.
  ~App();

  const AppOptions& options() const { return options_; }
  const Catalog& catalog() const { return environment_.catalog; }
  Telemetry& telemetry() { return telemetry_; }
  Database& database() { return *database_; }
  ModelStore& models() { return models_; }
  TableCache& tables() { return tables_; }
  HeldUploads& uploads() { return uploads_; }
  JobQueue& jobs() { return jobs_; }
  double uptime_seconds() const { return uptime_.Seconds(); }

 private:
  App(const AppOptions& options, const Catalog& catalog, Telemetry& telemetry,
      std::unique_ptr<Database> database);

  const AppOptions options_;
  Telemetry& telemetry_;
  const Stopwatch uptime_;
  const std::unique_ptr<Database> database_;
  const Lease lease_;
  const CrashRecord crashes_;
  ThreadPool learning_;
  ThreadPool background_;
  const ModelEnvironment environment_;
  ModelStore models_;
  TableCache tables_;
  HeldUploads uploads_;
  JobQueue jobs_;
  std::jthread sweeper_;
  std::jthread follower_;
  std::jthread guard_;
  std::jthread trial_helper_;
};

}  // namespace learnd
