#include "server/app/app.h"

#include "server/storage/blobs.h"
#include "server/storage/sweeper.h"

namespace learnd {

absl::StatusOr<std::unique_ptr<App>> App::Open(const AppOptions& options, const Catalog& catalog,
                                               Telemetry& telemetry) {
  ASSIGN_OR_RETURN(std::unique_ptr<Database> database,
                   Database::Open(options.data_dir,
                                  [&telemetry](double seconds) { telemetry.Committed(seconds); }));
  // This only tidies up, so a full disk need not keep the stored models from being served.
  database
      ->Write([](Sql& sql) {
        DiscardTransientBlobs(sql);
        EndInterruptedJobs(sql, ServerStoppedError());
        return absl::OkStatus();
      })
      .IgnoreError();
  return std::unique_ptr<App>(new App(options, catalog, telemetry, std::move(database)));
}

// Loaded models may take a quarter of the memory, loaded data sets a tenth and jobs six tenths.
App::App(const AppOptions& options, const Catalog& catalog, Telemetry& telemetry,
         std::unique_ptr<Database> database)
    : options_(options),
      telemetry_(telemetry),
      database_(std::move(database)),
      crashes_(options.data_dir / "crashes"),
      learning_(options.resources.threads),
      background_(2),
      environment_{catalog,   *database_,  crashes_,
                   learning_, background_, options.snapshot_log_bytes},
      models_(environment_, options.resources.memory_bytes / 4),
      tables_(options.resources.memory_bytes / 10),
      jobs_(*database_, {options.resources.threads, options.resources.memory_bytes / 10 * 6},
            options.concurrent_jobs,
            [&telemetry](const JobRecord& job) { telemetry.JobEnded(job.outcome, job.seconds); }),
      sweeper_(StartSweeper(*database_, options.retention, [this] {
        tables_.DropUnused();
        ReleaseFreeMemory();
      })) {}

App::~App() {
  jobs_.Drain(0);
  // Once this write is done, so are those before it, and their updates are with `learning_`.
  database_->Write([](Sql&) { return absl::OkStatus(); }).IgnoreError();
  learning_.Stop();
  background_.Stop();
  for (const std::shared_ptr<ServedModel>& model : models_.Loaded()) {
    if (auto* live = dynamic_cast<LiveModel*>(model.get())) live->Snapshot().IgnoreError();
  }
}

}  // namespace learnd
