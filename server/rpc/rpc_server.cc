#include "server/rpc/rpc_server.h"

#include <grpcpp/ext/proto_server_reflection_plugin.h>
#include <grpcpp/health_check_service_interface.h>
#include <grpcpp/server.h>
#include <grpcpp/server_builder.h>

#include "absl/synchronization/mutex.h"
#include "learnd/v1/service.grpc.pb.h"
#include "server/rpc/learning_calls.h"
#include "server/rpc/messages.h"
#include "server/rpc/store_calls.h"

namespace learnd {
namespace {

using Bytes = grpc::ByteBuffer;
using Context = grpc::CallbackServerContext;
using Api = v1::Learnd;

constexpr int kLargestRequestBytes = 64 << 20;
// These threads spend much of their time waiting for the disk, so there are more than cores.
constexpr size_t kMostRequestThreads = 64;

template <template <class> class Method, template <class> class... Rest>
struct WithMethods {
  using Type = Method<typename WithMethods<Rest...>::Type>;
};
template <template <class> class Method>
struct WithMethods<Method> {
  using Type = Method<Api::Service>;
};

// Every method takes its request unparsed, so that a large one is parsed off gRPC's threads and
// a malformed one gets a clear error.
using RawService =
    WithMethods<Api::WithRawCallbackMethod_Train, Api::WithRawCallbackMethod_Predict,
                Api::WithRawCallbackMethod_StreamPredict, Api::WithRawCallbackMethod_Evaluate,
                Api::WithRawCallbackMethod_StreamUpdate, Api::WithRawCallbackMethod_ListJobs,
                Api::WithRawCallbackMethod_WatchJob, Api::WithRawCallbackMethod_CancelJob,
                Api::WithRawCallbackMethod_PutDataset, Api::WithRawCallbackMethod_GetDataset,
                Api::WithRawCallbackMethod_ListDatasets, Api::WithRawCallbackMethod_DeleteDataset,
                Api::WithRawCallbackMethod_ListModels, Api::WithRawCallbackMethod_GetModel,
                Api::WithRawCallbackMethod_DescribeModel, Api::WithRawCallbackMethod_SetAlias,
                Api::WithRawCallbackMethod_DeleteModel, Api::WithRawCallbackMethod_ExportModel,
                Api::WithRawCallbackMethod_ImportModel, Api::WithRawCallbackMethod_GetStatus,
                Api::WithRawCallbackMethod_ListLearners>::Type;

// The unary method `Name`, which an overload of Answer implements.
#define LEARND_STORE_CALL(Name, Response)                                                         \
  grpc::ServerUnaryReactor* Name(Context* context, const Bytes* request, Bytes* reply) override { \
    return OnPool<v1::Name##Request, v1::Response>(                                               \
        #Name, *context, *request, *reply,                                                        \
        [this](const auto& in, auto& out) { return Answer(app_, in, out); });                     \
  }

class Service final : public RawService {
 public:
  Service(App& app, ThreadPool& pool, OpenStreams& streams)
      : app_(app), pool_(pool), streams_(streams) {
    const auto* descriptor = google::protobuf::DescriptorPool::generated_pool()->FindServiceByName(
        Api::service_full_name());
    for (int i = 0; i < descriptor->method_count(); ++i) {
      const std::string& name = descriptor->method(i)->name();
      metrics_[name] = &app.telemetry().Call(name);
    }
  }

  grpc::ServerWriteReactor<Bytes>* Train(Context*, const Bytes* request) override {
    return StartJobWatch(Call("Train"),
                         [this, bytes = *request]() mutable -> absl::StatusOr<uint64_t> {
                           const auto message = std::make_shared<v1::TrainRequest>();
                           RETURN_IF_ERROR(Parse(bytes, *message));
                           ASSIGN_OR_RETURN(TrainingRequest training, Decode(*message, message));
                           return StartTraining(app_, std::move(training));
                         });
  }

  grpc::ServerWriteReactor<Bytes>* WatchJob(Context*, const Bytes* request) override {
    return StartJobWatch(Call("WatchJob"),
                         [bytes = *request]() mutable -> absl::StatusOr<uint64_t> {
                           v1::WatchJobRequest message;
                           RETURN_IF_ERROR(Parse(bytes, message));
                           return message.id();
                         });
  }

  grpc::ServerUnaryReactor* Predict(Context* context, const Bytes* request, Bytes* reply) override {
    return StartPredict(Call("Predict"), *context, *request, *reply);
  }

  grpc::ServerBidiReactor<Bytes, Bytes>* StreamPredict(Context*) override {
    return StartStreamPredict(Call("StreamPredict"));
  }

  grpc::ServerBidiReactor<Bytes, Bytes>* StreamUpdate(Context*) override {
    return StartStreamUpdate(Call("StreamUpdate"));
  }

  grpc::ServerUnaryReactor* Evaluate(Context* context, const Bytes* request,
                                     Bytes* reply) override {
    return OnPool<v1::EvaluateRequest, v1::EvaluateResponse>(
        "Evaluate", *context, *request, *reply,
        [this, context](const auto& in, auto& out) -> absl::Status {
          ASSIGN_OR_RETURN(EvaluationRequest decoded, Decode(in));
          ASSIGN_OR_RETURN(
              const Evaluation evaluation,
              learnd::Evaluate(app_, std::move(decoded), [&] { return context->IsCancelled(); }));
          Encode(evaluation.state, *out.mutable_state());
          Encode(evaluation.metrics, *out.mutable_metrics());
          return absl::OkStatus();
        });
  }

  grpc::ServerReadReactor<Bytes>* PutDataset(Context*, Bytes* reply) override {
    return StartUpload(pool_, Call("PutDataset").metrics, *reply, PutDatasetSteps(app_));
  }

  grpc::ServerReadReactor<Bytes>* ImportModel(Context*, Bytes* reply) override {
    return StartUpload(pool_, Call("ImportModel").metrics, *reply, ImportModelSteps(app_));
  }

  grpc::ServerWriteReactor<Bytes>* GetDataset(Context*, const Bytes* request) override {
    return StartDownload(pool_, Call("GetDataset").metrics, GetDatasetSteps(app_, *request));
  }

  grpc::ServerWriteReactor<Bytes>* ExportModel(Context*, const Bytes* request) override {
    return StartDownload(pool_, Call("ExportModel").metrics, ExportModelSteps(app_, *request));
  }

  LEARND_STORE_CALL(ListJobs, ListJobsResponse)
  LEARND_STORE_CALL(CancelJob, Job)
  LEARND_STORE_CALL(ListDatasets, ListDatasetsResponse)
  LEARND_STORE_CALL(DeleteDataset, DeleteDatasetResponse)
  LEARND_STORE_CALL(ListModels, ListModelsResponse)
  LEARND_STORE_CALL(GetModel, GetModelResponse)
  LEARND_STORE_CALL(DescribeModel, DescribeModelResponse)
  LEARND_STORE_CALL(SetAlias, SetAliasResponse)
  LEARND_STORE_CALL(DeleteModel, DeleteModelResponse)
  LEARND_STORE_CALL(GetStatus, GetStatusResponse)
  LEARND_STORE_CALL(ListLearners, ListLearnersResponse)

 private:
  CallEnvironment Call(absl::string_view method) {
    return {app_, pool_, streams_, *metrics_.at(method)};
  }

  template <class Request, class Response>
  grpc::ServerUnaryReactor* OnPool(absl::string_view method, Context& context, const Bytes& request,
                                   Bytes& reply,
                                   std::function<absl::Status(const Request&, Response&)> answer) {
    grpc::ServerUnaryReactor* reactor = context.DefaultReactor();
    pool_.Post([&metrics = Call(method).metrics, reactor, bytes = request, &reply,
                answer = std::move(answer), stopwatch = Stopwatch()]() mutable {
      Request in;
      Response out;
      absl::Status status = Parse(bytes, in);
      if (status.ok()) status = answer(in, out);
      if (status.ok()) reply = Serialize(out);
      metrics.Answered(stopwatch.Seconds());
      reactor->Finish(EndCall(metrics, status));
    });
    return reactor;
  }

  App& app_;
  ThreadPool& pool_;
  OpenStreams& streams_;
  absl::flat_hash_map<std::string, CallMetrics*> metrics_;
};

class GrpcServer final : public RpcServer {
 public:
  explicit GrpcServer(App& app)
      : app_(app), pool_(kMostRequestThreads), service_(app, pool_, streams_) {}
  ~GrpcServer() override { pool_.Stop(); }

  absl::Status Listen(const std::string& address) {
    // Debian's Abseil checks the order of every lock that gRPC takes, at a tenth of a call's cost.
    absl::SetMutexDeadlockDetectionMode(absl::OnDeadlockCycle::kIgnore);
    grpc::EnableDefaultHealthCheckService(true);
    grpc::reflection::InitProtoReflectionServerBuilderPlugin();
    grpc::ServerBuilder builder;
    builder.AddListeningPort(address, grpc::InsecureServerCredentials(), &port_);
    builder.RegisterService(&service_);
    builder.SetMaxReceiveMessageSize(kLargestRequestBytes);
    // By default a second server could bind the same port and take half of the calls.
    builder.AddChannelArgument(GRPC_ARG_ALLOW_REUSEPORT, 0);
    builder.AddChannelArgument(GRPC_ARG_ENABLE_CHANNELZ, 0);
    server_ = builder.BuildAndStart();
    if (server_ == nullptr) {
      return absl::FailedPreconditionError(
          absl::StrCat("cannot listen on ", address, "; free the port or change --listen"));
    }
    server_->GetHealthCheckService()->SetServingStatus(Api::service_full_name(), true);
    return absl::OkStatus();
  }

  int port() const override { return port_; }

  void Drain(double seconds) override {
    server_->GetHealthCheckService()->Shutdown();
    streams_.Drain();
    const std::jthread jobs([&] { app_.jobs().Drain(seconds); });
    // A second more lets the callers of stopped jobs hear why.
    server_->Shutdown(std::chrono::system_clock::now() +
                      std::chrono::milliseconds(static_cast<int64_t>(1000 * (seconds + 1))));
  }

 private:
  App& app_;
  ThreadPool pool_;
  OpenStreams streams_;
  Service service_;
  int port_ = 0;
  std::unique_ptr<grpc::Server> server_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<RpcServer>> RpcServer::Start(App& app, const std::string& address) {
  auto server = std::make_unique<GrpcServer>(app);
  RETURN_IF_ERROR(server->Listen(address));
  return server;
}

}  // namespace learnd
