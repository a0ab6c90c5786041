#include "server/app/app.h"

#include "server/app/guard.h"
#include "server/app/job_request.h"
#include "server/app/shared_trials.h"
#include "server/runtime/repeat.h"
#include "server/storage/sweeper.h"

namespace learnd {
namespace {

Retention WithTimeForReplicas(Retention retention, const Database& database) {
  if (database.shared()) retention.least_seconds = 10;
  return retention;
}

// Log goes a snapshot at a time, so this is by how much it may outlive its retention.
SnapshotSpacing SpacingOf(const AppOptions& options) {
  return {options.snapshot_log_bytes, std::max(2.0, options.retention.days * 86400 / 8)};
}

// Polling costs the writers nothing, where NOTIFY would make their commits take turns. It slows
// down rather than take more than a fifth of a thread.
std::jthread StartFollower(ModelStore& models) {
  return Repeat(0, [&models] {
    const Stopwatch stopwatch;
    models.Follow();
    return std::clamp(4 * stopwatch.Seconds(), 0.02, 0.5);
  });
}

}  // namespace

absl::StatusOr<std::unique_ptr<App>> App::Open(const AppOptions& options, const Catalog& catalog,
                                               Telemetry& telemetry) {
  ASSIGN_OR_RETURN(std::unique_ptr<Database> database,
                   Database::Open(options.store(),
                                  [&telemetry](double seconds) { telemetry.Committed(seconds); }));
  // A replica keeps only its record of crashes there, and can do without.
  std::error_code ignored;
  std::filesystem::create_directories(options.data_dir, ignored);
  return std::unique_ptr<App>(new App(options, catalog, telemetry, std::move(database)));
}

// Loaded models may take a quarter of the memory, loaded data sets a tenth, uploads a twentieth and
// jobs six tenths.
App::App(const AppOptions& options, const Catalog& catalog, Telemetry& telemetry,
         std::unique_ptr<Database> database)
    : options_(options),
      telemetry_(telemetry),
      database_(std::move(database)),
      lease_(*database_, options.lease_seconds),
      crashes_(options.data_dir / "crashes"),
      learning_(options.resources.threads),
      background_(2),
      environment_{catalog,     *database_,         crashes_,          learning_,
                   background_, SpacingOf(options), options.monitoring},
      models_(environment_, options.resources.memory_bytes / 4),
      tables_(options.resources.memory_bytes / 10),
      uploads_(options.resources.memory_bytes / 20),
      jobs_(
          *database_, {options.resources.threads, options.resources.memory_bytes / 10 * 6},
          options.concurrent_jobs,
          [&telemetry](const JobRecord& job) { telemetry.JobEnded(job.outcome, job.seconds); },
          std::bind_front(RunStoredJob, std::ref(*this))),
      sweeper_(StartSweeper(*database_, WithTimeForReplicas(options.retention, *database_),
                            environment_.snapshot_stored,
                            [this] {
                              for (const auto& head : models_.LoadedHeads()) head->SnapshotIfOld();
                              tables_.DropUnused();
                              uploads_.DropExpired();
                              ReleaseFreeMemory();
                            })),
      follower_(database_->shared() ? StartFollower(models_) : std::jthread()),
      guard_(StartGuard(*this)),
      trial_helper_(database_->shared() ? StartTrialHelper(*this) : std::jthread()) {}

App::~App() {
  trial_helper_ = {};
  guard_ = {};
  sweeper_ = {};
  follower_ = {};
  jobs_.Drain(0);
  // Once this write is done, so are those before it, and their updates are with `learning_`.
  database_->Write([](Sql&) { return absl::OkStatus(); }).IgnoreError();
  learning_.Stop();
  background_.Stop();
  if (!database_->reachable()) return;  // Each attempt could take seconds, and the logs are whole.
  for (const auto& head : models_.LoadedHeads()) head->Snapshot().IgnoreError();
}

}  // namespace learnd
