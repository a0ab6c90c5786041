#include "client/client.h"

#include <algorithm>

#include "client/connection.h"
#include "client/messages.h"
#include "core/data/status.h"
#include "proto/table_codec.h"

namespace learnd::client {
namespace {

using Stub = v1::Learnd::Stub;

// A message is of the usual size, unless it needs more to repay the fixed cost of each column.
constexpr size_t kUsualMessageBytes = size_t{1} << 20;
constexpr size_t kMostMessageBytes = size_t{16} << 20;
constexpr size_t kMessageBytesPerColumn = 1024;

template <class Request, class Response>
absl::StatusOr<Response> Call(const Connection& connection,
                              grpc::Status (Stub::*method)(grpc::ClientContext*, const Request&,
                                                           Response*),
                              const Request& request) {
  grpc::ClientContext context;
  Response response;
  RETURN_IF_ERROR(connection.Translate((connection.stub().*method)(&context, request, &response)));
  return response;
}

template <class Request>
Request RequestFor(const std::string& model) {
  Request request;
  request.set_model(model);
  return request;
}

// Ends a streaming call early, for the reason `status`.
template <class Stream>
absl::Status Abandon(grpc::ClientContext& context, Stream& stream, absl::Status status) {
  context.TryCancel();
  stream.Finish();
  return status;
}

absl::StatusOr<Job> Follow(const Connection& connection, grpc::ClientContext& context,
                           grpc::ClientReader<v1::Job>& stream, const Client::JobWatcher& watcher) {
  Job job;
  for (v1::Job message; stream.Read(&message);) {
    job = Decode(message);
    if (watcher && !watcher(job)) {
      Abandon(context, stream, absl::OkStatus()).IgnoreError();
      return job;
    }
  }
  RETURN_IF_ERROR(connection.Translate(stream.Finish()));
  return job;
}

// Gives `tables` and then whatever `rest` gives, if it is not null.
TableSource Chain(std::vector<Table> tables, TableSource rest) {
  std::ranges::reverse(tables);
  return [tables = std::move(tables),
          rest = std::move(rest)]() mutable -> absl::StatusOr<std::optional<Table>> {
    if (tables.empty()) return rest ? rest() : std::nullopt;
    Table next = std::move(tables.back());
    tables.pop_back();
    return next;
  };
}

// Points `message` at `data`: inline if it is one small table, else uploaded for a single use.
absl::Status Attach(const Client& client, const Data& data, v1::DataSource& message) {
  if (const auto* stored = std::get_if<StoredDataset>(&data)) {
    message.set_dataset(stored->name);
    return absl::OkStatus();
  }
  const auto* table = std::get_if<Table>(&data);
  const TableSource whole = table != nullptr ? Chain({*table}, nullptr) : nullptr;
  const TableSource& source = table != nullptr ? whole : std::get<TableSource>(data);

  ASSIGN_OR_RETURN(const std::optional<Table> first, source());
  if (!first) return Invalid("the data has no rows");
  ASSIGN_OR_RETURN(const std::optional<Table> second, source());
  if (!second && first->rows() <= RowsPerMessage(*first)) {
    EncodeColumns(*first, *message.mutable_table());
    return absl::OkStatus();
  }
  ASSIGN_OR_RETURN(const DatasetInfo uploaded,
                   client.PutDataset("", second ? Chain({*first, *second}, std::cref(source))
                                                : Chain({*first}, nullptr)));
  message.set_dataset(uploaded.name);
  return absl::OkStatus();
}

// An open GetDataset call, cancelled if it is dropped before its end.
class DatasetDownload {
 public:
  DatasetDownload(std::shared_ptr<const Connection> connection, const std::string& name)
      : connection_(std::move(connection)) {
    v1::GetDatasetRequest request;
    request.set_name(name);
    stream_ = connection_->stub().GetDataset(&context_, request);
  }
  ~DatasetDownload() {
    if (!end_) Abandon(context_, *stream_, absl::OkStatus()).IgnoreError();
  }

  absl::StatusOr<std::optional<Table>> Next() {
    while (!end_) {
      const auto message = std::make_shared<v1::GetDatasetResponse>();
      if (!stream_->Read(message.get())) {
        end_ = connection_->Translate(stream_->Finish());
        break;
      }
      if (message->has_dataset()) dataset_ = message->dataset();
      if (message->has_chunk()) return DecodeTable(message->chunk(), message);
    }
    RETURN_IF_ERROR(*end_);
    return std::nullopt;
  }
  // Valid after the first Next.
  const v1::Dataset& dataset() const { return dataset_; }

 private:
  std::shared_ptr<const Connection> connection_;
  grpc::ClientContext context_;
  std::unique_ptr<grpc::ClientReader<v1::GetDatasetResponse>> stream_;
  v1::Dataset dataset_;
  std::optional<absl::Status> end_;
};

}  // namespace

size_t RowsPerMessage(const Table& table) {
  const size_t bytes = std::clamp(table.columns().size() * kMessageBytesPerColumn,
                                  kUsualMessageBytes, kMostMessageBytes);
  return std::max<size_t>(1, table.rows() * bytes / std::max<size_t>(1, table.MemoryBytes()));
}

Client::Client(const std::string& address)
    : connection_(std::make_shared<Connection>(address, Credentials())) {}

absl::StatusOr<Client> Client::Connect(const std::string& address, const ConnectOptions& options) {
  ASSIGN_OR_RETURN(const Credentials credentials, ReadCredentials(options));
  return Client(std::make_shared<Connection>(address, credentials));
}

absl::StatusOr<Job> Client::Train(const std::string& model, const Data& data,
                                  const TrainOptions& options, const JobWatcher& watcher) const {
  auto request = RequestFor<v1::TrainRequest>(model);
  Encode(options.recipe, *request.mutable_recipe());
  EncodeColumnUse(options.columns, *request.mutable_columns());
  request.set_live(Encode(options.live));
  RETURN_IF_ERROR(Attach(*this, data, *request.mutable_data()));
  grpc::ClientContext context;
  return Follow(*connection_, context, *connection_->stub().Train(&context, request), watcher);
}

absl::StatusOr<Job> Client::Analyze(const std::string& analysis, const Data& data,
                                    const AnalyzeOptions& options,
                                    const JobWatcher& watcher) const {
  auto request = RequestFor<v1::AnalyzeRequest>(options.model);
  request.set_analysis(analysis);
  Encode(options.recipe, *request.mutable_recipe());
  EncodeColumnUse(options.columns, *request.mutable_columns());
  request.mutable_options()->insert(options.options.begin(), options.options.end());
  RETURN_IF_ERROR(Attach(*this, data, *request.mutable_data()));
  grpc::ClientContext context;
  return Follow(*connection_, context, *connection_->stub().Analyze(&context, request), watcher);
}

absl::StatusOr<Evaluation> Client::Evaluate(const std::string& model, const Data& data,
                                            const EvaluateOptions& options) const {
  auto request = RequestFor<v1::EvaluateRequest>(model);
  request.mutable_roles()->insert(options.roles.begin(), options.roles.end());
  request.set_positive_label(options.positive_label);
  RETURN_IF_ERROR(Attach(*this, data, *request.mutable_data()));
  ASSIGN_OR_RETURN(const auto response, Call(*connection_, &Stub::Evaluate, request));
  return Decode(response);
}

absl::Status Client::Sample(const std::string& model, uint64_t rows, uint64_t seed,
                            const PredictionHandler& handler) const {
  auto request = RequestFor<v1::SampleRequest>(model);
  request.set_rows(rows);
  request.set_seed(seed);
  grpc::ClientContext context;
  const auto stream = connection_->stub().Sample(&context, request);
  while (true) {
    const auto message = std::make_shared<v1::PredictResponse>();
    if (!stream->Read(message.get())) return connection_->Translate(stream->Finish());
    const absl::StatusOr<Prediction> chunk = Decode(message);
    const absl::Status handled = chunk.ok() ? handler(*chunk) : chunk.status();
    if (!handled.ok()) return Abandon(context, *stream, handled);
  }
}

absl::StatusOr<std::vector<Job>> Client::ListJobs() const {
  ASSIGN_OR_RETURN(const auto response, Call(*connection_, &Stub::ListJobs, {}));
  std::vector<Job> jobs;
  for (const v1::Job& job : response.jobs()) jobs.push_back(Decode(job));
  return jobs;
}

absl::StatusOr<Job> Client::WatchJob(uint64_t id, const JobWatcher& watcher) const {
  v1::WatchJobRequest request;
  request.set_id(id);
  grpc::ClientContext context;
  return Follow(*connection_, context, *connection_->stub().WatchJob(&context, request), watcher);
}

absl::StatusOr<Job> Client::CancelJob(uint64_t id) const {
  v1::CancelJobRequest request;
  request.set_id(id);
  ASSIGN_OR_RETURN(const v1::Job job, Call(*connection_, &Stub::CancelJob, request));
  return Decode(job);
}

absl::StatusOr<DatasetInfo> Client::PutDataset(const std::string& name, const TableSource& rows,
                                               const ColumnUse& columns) const {
  grpc::ClientContext context;
  v1::Dataset response;
  const auto stream = connection_->stub().PutDataset(&context, &response);
  v1::PutDatasetRequest request;
  request.set_name(name);
  EncodeColumnUse(columns, *request.mutable_columns());
  // A write fails once the server has ended the call, and Finish then says why.
  for (bool open = true; open;) {
    const absl::StatusOr<std::optional<Table>> next = rows();
    if (!next.ok()) return Abandon(context, *stream, next.status());
    if (!*next) {
      request.set_last(true);
      stream->WriteLast(request, {});
      break;
    }
    const Table& table = **next;
    const size_t step = RowsPerMessage(table);
    for (size_t begin = 0; open && begin < std::max<size_t>(1, table.rows()); begin += step) {
      EncodeColumns(table.Slice(begin, std::min(begin + step, table.rows())),
                    *request.mutable_chunk());
      open = stream->Write(request);
      request.Clear();
    }
  }
  RETURN_IF_ERROR(connection_->Translate(stream->Finish()));
  return Decode(response);
}

absl::StatusOr<DatasetInfo> Client::PutDataset(const std::string& name, const Table& rows,
                                               const ColumnUse& columns) const {
  return PutDataset(name, Chain({rows}, nullptr), columns);
}

absl::StatusOr<Client::DatasetContent> Client::GetDataset(const std::string& name) const {
  const auto download = std::make_shared<DatasetDownload>(connection_, name);
  ASSIGN_OR_RETURN(const std::optional<Table> first, download->Next());
  ASSIGN_OR_RETURN(DatasetInfo info, Decode(download->dataset()));
  return DatasetContent{
      .info = std::move(info),
      .rows = Chain({first.value_or(Table())}, [download] { return download->Next(); })};
}

absl::StatusOr<std::vector<DatasetInfo>> Client::ListDatasets() const {
  std::vector<DatasetInfo> datasets;
  for (v1::ListDatasetsRequest request;; request.set_after(datasets.back().name)) {
    ASSIGN_OR_RETURN(const auto page, Call(*connection_, &Stub::ListDatasets, request));
    if (page.datasets().empty()) return datasets;
    for (const v1::Dataset& dataset : page.datasets()) {
      ASSIGN_OR_RETURN(datasets.emplace_back(), Decode(dataset));
    }
  }
}

absl::Status Client::DeleteDataset(const std::string& name) const {
  v1::DeleteDatasetRequest request;
  request.set_name(name);
  return Call(*connection_, &Stub::DeleteDataset, request).status();
}

absl::StatusOr<std::vector<ModelSummary>> Client::ListModels() const {
  std::vector<ModelSummary> models;
  for (v1::ListModelsRequest request;; request.set_after(models.back().name)) {
    ASSIGN_OR_RETURN(const auto page, Call(*connection_, &Stub::ListModels, request));
    if (page.models().empty()) return models;
    for (const auto& model : page.models()) models.push_back(Decode(model));
  }
}

absl::StatusOr<ModelInfo> Client::GetModel(const std::string& model) const {
  ASSIGN_OR_RETURN(const auto response,
                   Call(*connection_, &Stub::GetModel, RequestFor<v1::GetModelRequest>(model)));
  return Decode(response);
}

absl::StatusOr<Description> Client::DescribeModel(const std::string& model) const {
  const auto request = RequestFor<v1::DescribeModelRequest>(model);
  ASSIGN_OR_RETURN(const auto response, Call(*connection_, &Stub::DescribeModel, request));
  return Description{.state = Decode(response.state()), .json = response.json()};
}

absl::StatusOr<ModelState> Client::SetAlias(const std::string& model,
                                            const std::string& alias) const {
  auto request = RequestFor<v1::SetAliasRequest>(model);
  request.set_alias(alias);
  ASSIGN_OR_RETURN(const auto response, Call(*connection_, &Stub::SetAlias, request));
  return Decode(response.state());
}

absl::StatusOr<ModelState> Client::ChainModels(const std::string& model,
                                               const std::vector<ChainStage>& stages,
                                               LivePolicy live) const {
  auto request = RequestFor<v1::ChainModelsRequest>(model);
  for (const ChainStage& stage : stages) {
    v1::ChainModelsRequest::Stage& added = *request.add_stages();
    added.set_model(stage.model);
    added.set_column(stage.column);
  }
  request.set_live(Encode(live));
  ASSIGN_OR_RETURN(const auto response, Call(*connection_, &Stub::ChainModels, request));
  return Decode(response.state());
}

absl::Status Client::DeleteModel(const std::string& model) const {
  return Call(*connection_, &Stub::DeleteModel, RequestFor<v1::DeleteModelRequest>(model)).status();
}

absl::StatusOr<ModelState> Client::ExportModel(const std::string& model,
                                               const ByteSink& sink) const {
  grpc::ClientContext context;
  const auto stream =
      connection_->stub().ExportModel(&context, RequestFor<v1::ExportModelRequest>(model));
  ModelState state;
  for (v1::ExportModelResponse message; stream->Read(&message);) {
    if (message.has_state()) state = Decode(message.state());
    const absl::Status written = sink(message.chunk());
    if (!written.ok()) return Abandon(context, *stream, written);
  }
  RETURN_IF_ERROR(connection_->Translate(stream->Finish()));
  return state;
}

absl::StatusOr<ModelState> Client::ImportModel(const std::string& model, const ByteSource& source,
                                               LivePolicy live) const {
  grpc::ClientContext context;
  v1::ImportModelResponse response;
  const auto stream = connection_->stub().ImportModel(&context, &response);
  auto request = RequestFor<v1::ImportModelRequest>(model);
  request.set_live(Encode(live));
  for (bool open = true; open; request.Clear()) {
    absl::StatusOr<std::string> chunk = source();
    if (!chunk.ok()) return Abandon(context, *stream, chunk.status());
    request.set_last(chunk->empty());
    request.set_chunk(*std::move(chunk));
    open = stream->Write(request) && !request.last();
  }
  stream->WritesDone();
  RETURN_IF_ERROR(connection_->Translate(stream->Finish()));
  return Decode(response.state());
}

absl::StatusOr<RollbackResult> Client::Rollback(const std::string& model,
                                                const RollbackOptions& options) const {
  auto request = RequestFor<v1::RollbackRequest>(model);
  Encode(options, request);
  ASSIGN_OR_RETURN(const auto response, Call(*connection_, &Stub::Rollback, request));
  return RollbackResult{Decode(response.state()),
                        response.rows_left_out(),
                        {response.notes().begin(), response.notes().end()}};
}

absl::StatusOr<ModelState> Client::Freeze(const std::string& model) const {
  ASSIGN_OR_RETURN(const auto response,
                   Call(*connection_, &Stub::Freeze, RequestFor<v1::FreezeRequest>(model)));
  return Decode(response.state());
}

absl::StatusOr<Guard> Client::SetGuard(const std::string& model,
                                       std::optional<double> factor) const {
  auto request = RequestFor<v1::SetGuardRequest>(model);
  if (factor) request.set_factor(*factor);
  ASSIGN_OR_RETURN(const v1::Guard guard, Call(*connection_, &Stub::SetGuard, request));
  return Guard{guard.factor(), guard.stand_in()};
}

absl::StatusOr<History> Client::GetHistory(const std::string& model) const {
  ASSIGN_OR_RETURN(const auto response,
                   Call(*connection_, &Stub::GetHistory, RequestFor<v1::GetHistoryRequest>(model)));
  return Decode(response);
}

absl::StatusOr<Split> Client::SplitTraffic(const std::string& candidate, const std::string& alias,
                                           double percent, bool shadow) const {
  auto request = RequestFor<v1::SplitTrafficRequest>(candidate);
  request.set_alias(alias);
  request.set_percent(percent);
  request.set_shadow(shadow);
  ASSIGN_OR_RETURN(const v1::Split split, Call(*connection_, &Stub::SplitTraffic, request));
  return Decode(split);
}

absl::StatusOr<Promotion> Client::Promote(const std::string& candidate, const std::string& alias,
                                          const PromoteOptions& options) const {
  auto request = RequestFor<v1::PromoteRequest>(candidate);
  request.set_alias(alias);
  request.mutable_roles()->insert(options.roles.begin(), options.roles.end());
  request.set_confidence(options.confidence);
  if (options.data) RETURN_IF_ERROR(Attach(*this, *options.data, *request.mutable_data()));
  ASSIGN_OR_RETURN(const auto response, Call(*connection_, &Stub::Promote, request));
  return Decode(response);
}

absl::StatusOr<ServerStatus> Client::GetStatus() const {
  ASSIGN_OR_RETURN(const auto response, Call(*connection_, &Stub::GetStatus, {}));
  return Decode(response);
}

absl::StatusOr<std::vector<LearnerInfo>> Client::ListLearners(const std::string& name) const {
  v1::ListLearnersRequest request;
  request.set_name(name);
  ASSIGN_OR_RETURN(const auto response, Call(*connection_, &Stub::ListLearners, request));
  std::vector<LearnerInfo> learners;
  for (const v1::Learner& learner : response.learners()) learners.push_back(Decode(learner));
  return learners;
}

}  // namespace learnd::client
