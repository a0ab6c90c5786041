#include "server/rpc/open_inference.h"

#include "core/data/convert.h"
#include "server/app/model_admin.h"
#include "server/app/names.h"
#include "server/app/overview.h"
#include "server/rpc/method_table.h"
#include "server/rpc/tensors.h"
#include "server/rpc/unary_prediction.h"

namespace learnd {
namespace {

using Bytes = MethodTable::Bytes;
using Call = MethodTable::Call;
using Context = MethodTable::Context;

// Building the many parts of these messages takes longer than filling them, so a thread keeps
// them for its next call. They keep their memory too, and so are dropped once they have seen this.
constexpr size_t kMostBytesBeforeRenewal = 64 << 10;

struct KeptMessages {
  inference::ModelInferRequest request;
  inference::ModelInferResponse response;
  size_t bytes_seen = 0;
};

// Lives on one thread.
class InferExchange {
 public:
  InferExchange() : kept_(spare_ ? std::move(spare_) : std::make_unique<KeptMessages>()) {}
  ~InferExchange() {
    if (kept_->bytes_seen <= kMostBytesBeforeRenewal) spare_ = std::move(kept_);
  }

  absl::Status Read(Call call, Bytes& bytes) {
    kept_->bytes_seen += bytes.Length();
    RETURN_IF_ERROR(Parse(bytes, request_));
    ASSIGN_OR_RETURN(ref_,
                     AllowedRef(call.caller, request_.model_name(), request_.model_version()));
    ASSIGN_OR_RETURN(options_, DecodeOptions(request_));
    return absl::OkStatus();
  }

  std::shared_ptr<ServedModel> FindLoaded(App& app) const {
    return app.models().FindLoaded(ref_, options_.min_position);
  }

  absl::StatusOr<Bytes> Answer(App& app, std::shared_ptr<ServedModel> model) {
    if (model == nullptr) {
      ASSIGN_OR_RETURN(model, LoadModel(app, ref_, options_.min_position));
    }
    inference::ModelInferResponse& response = kept_->response;
    response.Clear();
    absl::Status status = Infer(app, *model, options_, request_, response);
    Bytes reply = Serialize(response);
    kept_->bytes_seen += reply.Length();
    if (!status.ok()) return status;
    return reply;
  }

 private:
  static inline thread_local std::unique_ptr<KeptMessages> spare_;
  std::unique_ptr<KeptMessages> kept_;
  inference::ModelInferRequest& request_ = kept_->request;
  std::string ref_;
  PredictOptions options_;
};

absl::Status Answer(Call, const inference::ServerLiveRequest&,
                    inference::ServerLiveResponse& reply) {
  reply.set_live(true);
  return absl::OkStatus();
}

// The port is open only while the server is ready.
absl::Status Answer(Call, const inference::ServerReadyRequest&,
                    inference::ServerReadyResponse& reply) {
  reply.set_ready(true);
  return absl::OkStatus();
}

absl::Status Answer(Call, const inference::ServerMetadataRequest&,
                    inference::ServerMetadataResponse& reply) {
  reply = ServerMetadata();
  return absl::OkStatus();
}

absl::Status Answer(Call call, const inference::ModelReadyRequest& request,
                    inference::ModelReadyResponse& reply) {
  ASSIGN_OR_RETURN(const std::string ref,
                   AllowedRef(call.caller, request.name(), request.version()));
  reply.set_ready(LoadModel(call.app, ref).ok());
  return absl::OkStatus();
}

absl::Status Answer(Call call, const inference::ModelMetadataRequest& request,
                    inference::ModelMetadataResponse& reply) {
  ASSIGN_OR_RETURN(const std::string ref,
                   AllowedRef(call.caller, request.name(), request.version()));
  ASSIGN_OR_RETURN(reply, ModelMetadata(call.app, ref));
  return absl::OkStatus();
}

template <class Request, class Response>
grpc::ServerUnaryReactor* PoolCall(Call call, Context& context, const Bytes& request,
                                   Bytes& reply) {
  return AnswerOnPool<Request, Response>(
      call, context, request, reply,
      [call](const Request& in, Response& out) { return Answer(call, in, out); });
}

// What the model gives for no rows: its outputs, without their cells.
absl::StatusOr<Table> Outputs(App& app, const ServedModel& model) {
  std::vector<NamedColumn> columns;
  for (const Field& field : model.signature().inputs)
    columns.emplace_back(field.name, Column::Missing(field.type, 0, field.width));
  ASSIGN_OR_RETURN(Prediction prediction, Predict(app, model, Table(std::move(columns)), {}));
  return std::move(prediction.table);
}

}  // namespace

absl::StatusOr<std::string> AllowedRef(const Caller& caller, const std::string& name,
                                       const std::string& version) {
  RETURN_IF_ERROR(caller.CheckModel(name));
  return version.empty() ? name : absl::StrCat(name, "@", version);
}

inference::ServerMetadataResponse ServerMetadata() {
  inference::ServerMetadataResponse response;
  response.set_name("learnd");
  response.set_version(std::string(BuildVersion()));
  response.add_extensions("binary_tensor_data");
  return response;
}

absl::StatusOr<inference::ModelMetadataResponse> ModelMetadata(App& app, const std::string& ref) {
  ASSIGN_OR_RETURN(const ModelDetails details, GetModel(app, ref));
  const ServedModel& model = *details.named;
  inference::ModelMetadataResponse response;
  response.set_name(model.name());
  for (const VersionRecord& version : details.versions)
    response.add_versions(absl::StrCat(version.number));
  response.set_platform("learnd_" + model.recipe().learner);
  ASSIGN_OR_RETURN(const Table outputs, Outputs(app, model));
  DescribeTensors(model.signature().inputs, outputs, model.state().version == 0, response);
  return response;
}

absl::StatusOr<PredictOptions> DecodeOptions(const inference::ModelInferRequest& request) {
  PredictOptions options;
  for (const auto& [name, value] : request.parameters()) {
    if (name == "min_position") {
      if (!value.has_uint64_param() && !(value.has_int64_param() && value.int64_param() >= 0))
        return Invalid("the parameter min_position must be a whole number from 0");
      options.min_position = value.has_int64_param() ? value.int64_param() : value.uint64_param();
    } else if (name == "interval") {
      // Some clients cannot send a fraction except as text.
      const std::optional<double> share =
          value.has_double_param() ? value.double_param() : ParseNumber(value.string_param());
      if (!share) return Invalid("the parameter interval must be a fraction, such as 0.95");
      options.interval = *share;
    }
  }
  return options;
}

absl::Status Infer(App& app, const ServedModel& model, const PredictOptions& options,
                   const inference::ModelInferRequest& request,
                   inference::ModelInferResponse& response) {
  const absl::StatusOr<Table> rows = DecodeTensors(request, model.signature().inputs);
  RETURN_IF_ERROR(AboutModel(model.name(), rows.status()));
  ASSIGN_OR_RETURN(const Prediction prediction, Predict(app, model, *rows, options));
  response.set_model_name(model.name());
  if (!request.id().empty()) response.set_id(request.id());
  if (prediction.state.version != 0) {
    response.set_model_version(absl::StrCat(prediction.state.version));
  } else {
    (*response.mutable_parameters())["position"].set_int64_param(
        static_cast<int64_t>(prediction.state.position));
  }
  return AboutModel(model.name(), EncodeTensors(prediction.table, request, response));
}

#define LEARND_POOL_CALL(Name, need)                              \
  table.Add("/inference.GRPCInferenceService/" #Name, Need::need, \
            PoolCall<inference::Name##Request, inference::Name##Response>)

void AddOpenInferenceService(MethodTable& table) {
  LEARND_POOL_CALL(ServerLive, kNothing);
  LEARND_POOL_CALL(ServerReady, kNothing);
  LEARND_POOL_CALL(ServerMetadata, kAnyRight);
  LEARND_POOL_CALL(ModelReady, kPredict);
  LEARND_POOL_CALL(ModelMetadata, kPredict);
  table.Add("/inference.GRPCInferenceService/ModelInfer", Need::kPredict,
            StartUnaryPrediction<InferExchange>);
}

}  // namespace learnd
