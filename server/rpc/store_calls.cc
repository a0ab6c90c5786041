#include "server/rpc/store_calls.h"

#include "proto/table_codec.h"
#include "server/app/sampling.h"
#include "server/app/visible.h"
#include "server/rpc/messages.h"

namespace learnd {
namespace {

using StepResult = absl::StatusOr<std::optional<grpc::ByteBuffer>>;

}  // namespace

absl::Status Answer(App& app, const Caller& caller, const v1::ListJobsRequest&,
                    v1::ListJobsResponse& reply) {
  ASSIGN_OR_RETURN(std::vector<JobRecord> jobs, VisibleJobs(app, caller));
  for (JobRecord& job : jobs) {
    job.notes.clear();
    Encode(job, *reply.add_jobs());
  }
  return absl::OkStatus();
}

absl::Status Answer(App& app, const Caller& caller, const v1::CancelJobRequest& request,
                    v1::Job& reply) {
  RETURN_IF_ERROR(CheckJob(app, caller, request.id()));
  ASSIGN_OR_RETURN(const JobRecord job, app.jobs().Cancel(request.id()));
  Encode(job, reply);
  return absl::OkStatus();
}

absl::Status Answer(App& app, const Caller& caller, const v1::ListDatasetsRequest& request,
                    v1::ListDatasetsResponse& reply) {
  ASSIGN_OR_RETURN(const auto datasets, VisibleDatasets(app, caller, request.after()));
  for (const DatasetRecord& dataset : datasets) Encode(dataset, *reply.add_datasets());
  return absl::OkStatus();
}

absl::Status Answer(App& app, const Caller& caller, const v1::DeleteDatasetRequest& request,
                    v1::DeleteDatasetResponse&) {
  RETURN_IF_ERROR(caller.CheckDataset(request.name()));
  return DeleteDataset(app, request.name());
}

absl::Status Answer(App& app, const Caller& caller, const v1::ListModelsRequest& request,
                    v1::ListModelsResponse& reply) {
  ASSIGN_OR_RETURN(const auto summaries, VisibleModels(app, caller, request.after()));
  for (const ModelSummary& summary : summaries) Encode(summary, *reply.add_models());
  return absl::OkStatus();
}

absl::Status Answer(App& app, const v1::GetModelRequest& request, v1::GetModelResponse& reply) {
  ASSIGN_OR_RETURN(const ModelDetails details, GetModel(app, request.model()));
  Encode(details, reply);
  return absl::OkStatus();
}

absl::Status Answer(App& app, const v1::DescribeModelRequest& request,
                    v1::DescribeModelResponse& reply) {
  ASSIGN_OR_RETURN(const auto model, LoadModel(app, request.model()));
  ModelState state;
  reply.set_json(DescribeModel(*model, state));
  Encode(state, *reply.mutable_state());
  return absl::OkStatus();
}

absl::Status Answer(App& app, const Caller& caller, const v1::SetAliasRequest& request,
                    v1::SetAliasResponse& reply) {
  ASSIGN_OR_RETURN(const ModelState state,
                   SetAlias(app, request.model(), request.alias(), caller.name()));
  Encode(state, *reply.mutable_state());
  return absl::OkStatus();
}

absl::Status Answer(App& app, const Caller& caller, const v1::ChainModelsRequest& request,
                    v1::ChainModelsResponse& reply) {
  std::vector<ChainStage> stages;
  for (const auto& stage : request.stages()) stages.push_back({stage.model(), stage.column()});
  ASSIGN_OR_RETURN(const ModelState state, AddChain(app, caller, request.model(), std::move(stages),
                                                    Decode(request.live())));
  Encode(state, *reply.mutable_state());
  return absl::OkStatus();
}

absl::Status Answer(App& app, const Caller& caller, const v1::DeleteModelRequest& request,
                    v1::DeleteModelResponse&) {
  return DeleteModel(app, request.model(), caller.name());
}

absl::Status Answer(App& app, const v1::GetStatusRequest&, v1::GetStatusResponse& reply) {
  ASSIGN_OR_RETURN(const Overview overview, GetOverview(app));
  Encode(overview, reply);
  return absl::OkStatus();
}

absl::Status Answer(App& app, const v1::ListLearnersRequest& request,
                    v1::ListLearnersResponse& reply) {
  if (!request.name().empty()) RETURN_IF_ERROR(app.catalog().FindLearner(request.name()).status());
  for (const CatalogEntry* entry : app.catalog().learners()) {
    if (request.name().empty() || entry->name == request.name())
      Encode(*entry, *reply.add_learners());
  }
  return absl::OkStatus();
}

UploadStep PutDatasetSteps(const CallEnvironment& call) {
  return [call, upload = std::shared_ptr<DatasetUpload>()](
             grpc::ByteBuffer& bytes) mutable -> StepResult {
    const auto message = std::make_shared<v1::PutDatasetRequest>();
    v1::PutDatasetRequest& request = *message;
    RETURN_IF_ERROR(Parse(bytes, request));
    if (upload == nullptr) {
      RETURN_IF_ERROR(call.caller.CheckDataset(request.name()));
      ASSIGN_OR_RETURN(ColumnUse use, DecodeColumnUse(request.columns()));
      ASSIGN_OR_RETURN(upload, DatasetUpload::Start(call.app, request.name(), std::move(use)));
    }
    ASSIGN_OR_RETURN(const Table chunk, DecodeTable(request.chunk(), message));
    RETURN_IF_ERROR(upload->Add(chunk));
    if (!request.last()) return std::nullopt;
    ASSIGN_OR_RETURN(const DatasetRecord dataset, upload->Finish());
    v1::Dataset reply;
    Encode(dataset, reply);
    return Serialize(reply);
  };
}

UploadStep ImportModelSteps(const CallEnvironment& call) {
  return [call,
          upload = std::shared_ptr<ModelUpload>()](grpc::ByteBuffer& bytes) mutable -> StepResult {
    v1::ImportModelRequest request;
    RETURN_IF_ERROR(Parse(bytes, request));
    if (upload == nullptr) {
      RETURN_IF_ERROR(call.caller.CheckModel(request.model()));
      ASSIGN_OR_RETURN(upload, ModelUpload::Start(call.app, request.model(), Decode(request.live()),
                                                  call.caller.name()));
    }
    RETURN_IF_ERROR(upload->Add(request.chunk()));
    if (!request.last()) return std::nullopt;
    ASSIGN_OR_RETURN(const ModelState state, upload->Finish());
    v1::ImportModelResponse reply;
    Encode(state, *reply.mutable_state());
    return Serialize(reply);
  };
}

DownloadStep GetDatasetSteps(const CallEnvironment& call, const grpc::ByteBuffer& request) {
  return [call, bytes = grpc::ByteBuffer(request),
          reader = std::shared_ptr<DataReader>()]() mutable -> StepResult {
    v1::GetDatasetResponse reply;
    if (reader == nullptr) {
      v1::GetDatasetRequest parsed;
      RETURN_IF_ERROR(Parse(bytes, parsed));
      RETURN_IF_ERROR(call.caller.CheckDataset(parsed.name()));
      ASSIGN_OR_RETURN(reader, DataReader::Open(call.app, parsed.name()));
      Encode(reader->record(), *reply.mutable_dataset());
    }
    ASSIGN_OR_RETURN(const std::optional<Table> chunk, reader->Next());
    if (!chunk) return std::nullopt;
    EncodeColumns(*chunk, *reply.mutable_chunk());
    return Serialize(reply);
  };
}

DownloadStep SampleSteps(const CallEnvironment& call, const grpc::ByteBuffer& request) {
  return [call, bytes = grpc::ByteBuffer(request), parsed = v1::SampleRequest(),
          sampler = std::shared_ptr<Sampler>()]() mutable -> StepResult {
    if (sampler == nullptr) {
      RETURN_IF_ERROR(call.Read(bytes, parsed));
      ASSIGN_OR_RETURN(const auto model, LoadModel(call.app, parsed.model()));
      sampler = std::make_shared<Sampler>(model, parsed.rows(), parsed.seed());
    }
    ASSIGN_OR_RETURN(const std::optional<Prediction> chunk, sampler->Next());
    if (!chunk) return std::nullopt;
    v1::PredictResponse reply;
    Encode(chunk->state, *reply.mutable_state());
    (parsed.named_values() ? EncodeRows : EncodeColumns)(chunk->table, *reply.mutable_table());
    return Serialize(reply);
  };
}

DownloadStep ExportModelSteps(const CallEnvironment& call, const grpc::ByteBuffer& request) {
  return [call, bytes = grpc::ByteBuffer(request), exported = std::string(), state = ModelState(),
          sent = size_t{0}]() mutable -> StepResult {
    if (sent == 0) {
      v1::ExportModelRequest parsed;
      RETURN_IF_ERROR(call.Read(bytes, parsed));
      ASSIGN_OR_RETURN(const auto model, LoadModel(call.app, parsed.model()));
      exported = model->Export(state);
    }
    if (sent >= exported.size()) return std::nullopt;
    v1::ExportModelResponse reply;
    Encode(state, *reply.mutable_state());
    reply.set_total_bytes(exported.size());
    reply.set_chunk(exported.substr(sent, kChunkBytes));
    sent += kChunkBytes;
    return Serialize(reply);
  };
}

}  // namespace learnd
