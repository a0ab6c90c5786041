#include "server/rpc/learnd_service.h"

#include "server/app/analyzing.h"
#include "server/app/visible.h"
#include "server/rpc/control_calls.h"
#include "server/rpc/learning_calls.h"
#include "server/rpc/messages.h"
#include "server/rpc/store_calls.h"

namespace learnd {
namespace {

using Bytes = MethodTable::Bytes;
using Call = MethodTable::Call;
using Context = MethodTable::Context;

grpc::ServerWriteReactor<Bytes>* StartTrain(Call call, const Bytes& request) {
  return StartJobWatch(call, [call, bytes = request]() mutable -> absl::StatusOr<uint64_t> {
    const auto message = std::make_shared<v1::TrainRequest>();
    RETURN_IF_ERROR(call.Read(bytes, *message));
    ASSIGN_OR_RETURN(JobRequest training, Decode(*message, message));
    return StartTraining(call.app, call.caller, std::move(training));
  });
}

// Not by Call::Read, since the request need not name a model.
grpc::ServerWriteReactor<Bytes>* StartAnalyze(Call call, const Bytes& request) {
  return StartJobWatch(call, [call, bytes = request]() mutable -> absl::StatusOr<uint64_t> {
    const auto message = std::make_shared<v1::AnalyzeRequest>();
    RETURN_IF_ERROR(Parse(bytes, *message));
    if (!message->model().empty()) RETURN_IF_ERROR(call.caller.CheckModel(message->model()));
    RETURN_IF_ERROR(call.caller.CheckDataset(message->data().dataset()));
    ASSIGN_OR_RETURN(JobRequest analysis, Decode(*message, message));
    return StartAnalysis(call.app, call.caller, std::move(analysis));
  });
}

grpc::ServerWriteReactor<Bytes>* StartWatchJob(Call call, const Bytes& request) {
  return StartJobWatch(call, [call, bytes = request]() mutable -> absl::StatusOr<uint64_t> {
    v1::WatchJobRequest message;
    RETURN_IF_ERROR(call.Read(bytes, message));
    RETURN_IF_ERROR(CheckJob(call.app, call.caller, message.id()));
    return message.id();
  });
}

grpc::ServerUnaryReactor* StartEvaluate(Call call, Context& context, const Bytes& request,
                                        Bytes& reply) {
  return AnswerOnPool<v1::EvaluateRequest, v1::EvaluateResponse>(
      call, context, request, reply, [call, &context](const auto& in, auto& out) -> absl::Status {
        ASSIGN_OR_RETURN(EvaluationRequest decoded, Decode(in));
        ASSIGN_OR_RETURN(const Evaluation evaluation, Evaluate(call.app, std::move(decoded), [&] {
                           return context.IsCancelled();
                         }));
        Encode(evaluation.state, *out.mutable_state());
        Encode(evaluation.metrics, *out.mutable_metrics());
        return absl::OkStatus();
      });
}

// A unary call that an overload of Answer implements.
template <class Request, class Response>
grpc::ServerUnaryReactor* StoreCall(Call call, Context& context, const Bytes& request,
                                    Bytes& reply) {
  return AnswerOnPool<Request, Response>(
      call, context, request, reply, [call](const Request& in, Response& out) {
        if constexpr (requires { Answer(call.app, call.caller, in, out); }) {
          return Answer(call.app, call.caller, in, out);
        } else {
          return Answer(call.app, in, out);
        }
      });
}

template <UploadStep (*Steps)(Call)>
grpc::ServerReadReactor<Bytes>* Upload(Call call, Bytes& reply) {
  return StartUpload(call.pool, call.metrics, reply, Steps(call));
}

template <DownloadStep (*Steps)(Call, const Bytes&)>
grpc::ServerWriteReactor<Bytes>* Download(Call call, const Bytes& request) {
  return StartDownload(call.pool, call.metrics, Steps(call, request));
}

}  // namespace

#define LEARND_CALL(Name, need, ...) table.Add("/learnd.v1.Learnd/" #Name, Need::need, __VA_ARGS__)
#define LEARND_STORE_CALL(Name, need, Response) \
  LEARND_CALL(Name, need, StoreCall<v1::Name##Request, v1::Response>)

void AddLearndService(MethodTable& table) {
  LEARND_CALL(Train, kTrain, StartTrain);
  LEARND_CALL(Predict, kPredict, StartPredict);
  LEARND_CALL(StreamPredict, kPredict, StartStreamPredict);
  LEARND_CALL(Evaluate, kTrain, StartEvaluate);
  LEARND_CALL(StreamUpdate, kUpdate, StartStreamUpdate);
  LEARND_CALL(Sample, kTrain, Download<SampleSteps>);
  LEARND_CALL(Analyze, kTrain, StartAnalyze);

  LEARND_STORE_CALL(ListJobs, kTrain, ListJobsResponse);
  LEARND_CALL(WatchJob, kTrain, StartWatchJob);
  LEARND_STORE_CALL(CancelJob, kTrain, Job);

  LEARND_CALL(PutDataset, kTrain, Upload<PutDatasetSteps>);
  LEARND_CALL(GetDataset, kTrain, Download<GetDatasetSteps>);
  LEARND_STORE_CALL(ListDatasets, kTrain, ListDatasetsResponse);
  LEARND_STORE_CALL(DeleteDataset, kTrain, DeleteDatasetResponse);

  LEARND_STORE_CALL(ListModels, kAnyRight, ListModelsResponse);
  LEARND_STORE_CALL(GetModel, kAnyRight, GetModelResponse);
  LEARND_STORE_CALL(DescribeModel, kTrain, DescribeModelResponse);
  LEARND_STORE_CALL(SetAlias, kAdmin, SetAliasResponse);
  LEARND_STORE_CALL(DeleteModel, kAdmin, DeleteModelResponse);
  LEARND_CALL(ExportModel, kTrain, Download<ExportModelSteps>);
  LEARND_CALL(ImportModel, kTrain, Upload<ImportModelSteps>);
  LEARND_STORE_CALL(ChainModels, kTrain, ChainModelsResponse);

  AddControlCalls(table);

  LEARND_STORE_CALL(GetStatus, kAnyRight, GetStatusResponse);
  LEARND_STORE_CALL(ListLearners, kAnyRight, ListLearnersResponse);
}

}  // namespace learnd
