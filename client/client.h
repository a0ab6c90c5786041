#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "client/types.h"

namespace learnd::client {

inline constexpr char kDefaultServer[] = "127.0.0.1:7070";

// Sends rows for prediction without waiting for each reply. For one thread at a time. Destroying
// it before Finish abandons the replies.
class PredictStream {
 public:
  virtual ~PredictStream() = default;

  // Large tables are cut into several requests. Blocks while too many are unanswered.
  virtual absl::Status Send(const Table& rows) = 0;
  // Waits for every reply.
  virtual absl::Status Finish() = 0;
};

// Teaches a live model. For one thread at a time. After a failure, or destruction before Finish,
// unacknowledged batches may or may not have been learned: the next start() says which.
class UpdateStream {
 public:
  virtual ~UpdateStream() = default;

  virtual const UpdateStart& start() const = 0;
  // Sends `rows` as the producer's next batch, which must be under 64 MiB; RowsPerMessage gives a
  // good size. `cursor`, up to 256 bytes, comes back in a later start() if this is the last batch
  // stored. Blocks while the window is full.
  virtual absl::Status Send(const Table& rows, const std::string& cursor) = 0;
  // Waits until every batch is acknowledged, and so durable.
  virtual absl::Status Finish() = 0;
};

// How many rows of `table` make a message of comfortable size. At least 1.
size_t RowsPerMessage(const Table& table);

// How to prove who one is, and whom to trust. The files are PEM, but for the token's.
struct ConnectOptions {
  std::string token;
  std::string token_file;  // Used instead of `token` if given.
  // The server's certificate, or the authority that signed it; by default the system's authorities.
  std::string ca_file;
  // For mutual TLS.
  std::string certificate_file;
  std::string key_file;
  // The name that the server's certificate must have, if not the address's.
  std::string server_name;
  // By default TLS is used beyond loopback, and whenever a setting for it is given.
  std::optional<bool> tls;
};

class Connection;

// A connection to one server, made at the first call. Thread-safe; copies share the connection.
// Every call blocks. Errors are the server's, or UNAVAILABLE if it cannot be reached.
//
// A `model` that is read may be "name", "name@3" or "name@alias".
class Client {
 public:
  // Sees the job each time it changes. Returning false stops watching and leaves it running.
  using JobWatcher = std::function<bool(const Job&)>;
  // These two run on a thread of the stream's own, once for each request and in order. An error
  // ends the stream.
  using PredictionHandler = std::function<absl::Status(const Prediction&)>;
  using AcknowledgementHandler = std::function<absl::Status(const Acknowledgement&)>;
  using ByteSink = std::function<absl::Status(absl::string_view bytes)>;
  // Gives the next bytes, up to 1 MiB, or none at the end.
  using ByteSource = std::function<absl::StatusOr<std::string>()>;

  explicit Client(const std::string& address = kDefaultServer);
  // Fails only if the options or their files are unusable.
  static absl::StatusOr<Client> Connect(const std::string& address, const ConnectOptions& options);

  // Adds a version to `model` and returns the job as last seen. A job that fails is an error.
  absl::StatusOr<Job> Train(const std::string& model, const Data& data, const TrainOptions& options,
                            const JobWatcher& watcher = nullptr) const;
  // As Train, for "profile", "cv", "tune", "diagnose", "explain" or "report".
  absl::StatusOr<Job> Analyze(const std::string& analysis, const Data& data,
                              const AnalyzeOptions& options,
                              const JobWatcher& watcher = nullptr) const;
  absl::StatusOr<Evaluation> Evaluate(const std::string& model, const Data& data,
                                      const EvaluateOptions& options = {}) const;
  // One output row for each row, all from one version. A large table goes in several requests,
  // between which a live head may learn; `state` is then that of the last.
  absl::StatusOr<Prediction> Predict(const std::string& model, const Table& rows,
                                     const PredictOptions& options = {}) const;
  std::unique_ptr<PredictStream> StreamPredict(const std::string& model,
                                               const PredictOptions& options,
                                               PredictionHandler handler) const;
  // Creates the live head of `model` if need be. `handler` may be null.
  absl::StatusOr<std::unique_ptr<UpdateStream>> StreamUpdate(const std::string& model,
                                                             const UpdateOptions& options,
                                                             AcknowledgementHandler handler) const;

  // Gives `rows` synthetic rows of a generative model to `handler`, in chunks, on this thread.
  absl::Status Sample(const std::string& model, uint64_t rows, uint64_t seed,
                      const PredictionHandler& handler) const;

  // The latest 1,000, newest first.
  absl::StatusOr<std::vector<Job>> ListJobs() const;
  // As Train, for a job that has been started.
  absl::StatusOr<Job> WatchJob(uint64_t id, const JobWatcher& watcher = nullptr) const;
  absl::StatusOr<Job> CancelJob(uint64_t id) const;

  // Replaces any data set of that name. If `rows` fails, nothing changes.
  absl::StatusOr<DatasetInfo> PutDataset(const std::string& name, const TableSource& rows,
                                         const ColumnUse& columns = {}) const;
  absl::StatusOr<DatasetInfo> PutDataset(const std::string& name, const Table& rows,
                                         const ColumnUse& columns = {}) const;
  // The rows of a stored data set, read as `rows` is called.
  struct DatasetContent {
    DatasetInfo info;
    TableSource rows;
  };
  absl::StatusOr<DatasetContent> GetDataset(const std::string& name) const;
  absl::StatusOr<std::vector<DatasetInfo>> ListDatasets() const;
  absl::Status DeleteDataset(const std::string& name) const;

  absl::StatusOr<std::vector<ModelSummary>> ListModels() const;
  absl::StatusOr<ModelInfo> GetModel(const std::string& model) const;
  absl::StatusOr<Description> DescribeModel(const std::string& model) const;
  absl::StatusOr<ModelState> SetAlias(const std::string& model, const std::string& alias) const;
  // "name" deletes everything under the name, "name@3" a version and "name@alias" only the alias.
  absl::Status DeleteModel(const std::string& model) const;
  absl::StatusOr<ModelState> ExportModel(const std::string& model, const ByteSink& sink) const;
  // Adds what ExportModel gave as a new version of `model`.
  absl::StatusOr<ModelState> ImportModel(const std::string& model, const ByteSource& source,
                                         LivePolicy live = LivePolicy::kRefuse) const;
  // Adds a version of `model` that runs copies of the stages in turn.
  absl::StatusOr<ModelState> ChainModels(const std::string& model,
                                         const std::vector<ChainStage>& stages,
                                         LivePolicy live = LivePolicy::kRefuse) const;

  absl::StatusOr<RollbackResult> Rollback(const std::string& model,
                                          const RollbackOptions& options) const;
  // Adds the live head's present state as a version.
  absl::StatusOr<ModelState> Freeze(const std::string& model) const;
  // A factor of 0 removes the guard, and none keeps it. In any case the live head answers again.
  absl::StatusOr<Guard> SetGuard(const std::string& model, std::optional<double> factor) const;
  absl::StatusOr<History> GetHistory(const std::string& model) const;
  // Gives the version `candidate` a percentage of the alias's calls. 0 ends the split.
  absl::StatusOr<Split> SplitTraffic(const std::string& candidate, const std::string& alias,
                                     double percent, bool shadow) const;
  // Moves the alias if the candidate is shown to be better. That it is not is no error.
  absl::StatusOr<Promotion> Promote(const std::string& candidate, const std::string& alias,
                                    const PromoteOptions& options = {}) const;

  absl::StatusOr<ServerStatus> GetStatus() const;
  // Only the learner `name`, or all if it is empty.
  absl::StatusOr<std::vector<LearnerInfo>> ListLearners(const std::string& name = "") const;

 private:
  explicit Client(std::shared_ptr<const Connection> connection)
      : connection_(std::move(connection)) {}

  std::shared_ptr<const Connection> connection_;
};

}  // namespace learnd::client
