#include "server/rpc/rest_server.h"

#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "server/app/visible.h"
#include "server/rpc/inference_json.h"
#include "server/rpc/open_inference.h"
#include "server/rpc/rpc_server.h"
#include "server/telemetry/probe_server.h"

namespace learnd {
namespace {

constexpr size_t kMostConnections = 256;
constexpr char kJsonLengthHeader[] = "Inference-Header-Content-Length";

HttpResponse JsonResponse(std::string json) { return {200, std::move(json), "application/json"}; }

absl::Status NoSuchPath(absl::string_view path) {
  return absl::NotFoundError(absl::StrCat(
      "there is no ", Quoted(path), "; predictions are at /v2/models/NAME[/versions/V]/infer"));
}

absl::Status CheckMethod(const HttpRequest& request, bool post) {
  if (request.is_post == post) return absl::OkStatus();
  return absl::UnimplementedError(absl::StrCat("this path takes ", post ? "POST" : "GET"));
}

class Routes {
 public:
  Routes(App& app, const Access& access, std::function<bool()> ready)
      : app_(app), access_(access), ready_(std::move(ready)) {}

  HttpResponse operator()(const HttpRequest& request) const {
    const Stopwatch stopwatch;
    absl::StatusOr<HttpResponse> response = Route(request);
    CallMetrics& metrics = request.is_post ? posts_ : gets_;
    metrics.Answered(stopwatch.Seconds());
    metrics.Ended(response.status().code());
    return response.ok() ? *std::move(response) : HttpError(response.status());
  }

 private:
  absl::StatusOr<HttpResponse> Route(const HttpRequest& request) const {
    absl::string_view path = absl::StripSuffix(request.path, "/");
    const std::string authorization = request.header("Authorization");
    if (absl::ConsumePrefix(&path, "/v2/models/")) {
      ASSIGN_OR_RETURN(const Caller* caller, access_.Admit(authorization, Need::kPredict));
      return RouteModel(request, *caller, absl::StrSplit(path, '/'));
    }
    const bool health = path == "/v2/health/live" || path == "/v2/health/ready";
    ASSIGN_OR_RETURN(const Caller* caller,
                     access_.Admit(authorization, health ? Need::kNothing : Need::kAnyRight));
    if (!health && path != "/v2" && path != "/metrics") return NoSuchPath(request.path);
    RETURN_IF_ERROR(CheckMethod(request, /*post=*/false));
    if (path == "/v2") return JsonResponse(EncodeJson(ServerMetadata()));
    if (path == "/v2/health/live") return JsonResponse(R"({"live":true})");
    if (path == "/v2/health/ready") {
      // The protocol says "no" with a status in the 400s.
      if (!ready_()) return absl::FailedPreconditionError("the server is not ready");
      return JsonResponse(R"({"ready":true})");
    }
    return HttpResponse{200, app_.telemetry().Render(VisibleGauges(app_, *caller)),
                        kMetricsContentType};
  }

  // `parts` is NAME [versions V] [ready|infer].
  absl::StatusOr<HttpResponse> RouteModel(const HttpRequest& request, const Caller& caller,
                                          const std::vector<std::string>& parts) const {
    const bool versioned = parts.size() >= 3 && parts[1] == "versions";
    const size_t named = versioned ? 3 : 1;
    const std::string action = parts.size() > named ? parts[named] : "";
    if (parts.size() > named + 1 || !(action.empty() || action == "ready" || action == "infer"))
      return NoSuchPath(request.path);
    ASSIGN_OR_RETURN(const std::string ref,
                     AllowedRef(caller, parts[0], versioned ? parts[2] : ""));
    RETURN_IF_ERROR(CheckMethod(request, action == "infer"));
    if (action == "infer") return AnswerInfer(request, ref);
    if (action == "ready") {
      ASSIGN_OR_RETURN(const auto model, LoadModel(app_, ref));
      return JsonResponse(absl::StrCat(R"({"name":")", model->name(), R"(","ready":true})"));
    }
    ASSIGN_OR_RETURN(const auto metadata, ModelMetadata(app_, ref));
    return JsonResponse(EncodeJson(metadata));
  }

  absl::StatusOr<HttpResponse> AnswerInfer(const HttpRequest& http, const std::string& ref) const {
    ASSIGN_OR_RETURN(const inference::ModelInferRequest request, ReadRequest(http));
    ASSIGN_OR_RETURN(const PredictOptions options, DecodeOptions(request));
    std::shared_ptr<ServedModel> model = app_.models().FindLoaded(ref, options.min_position);
    if (model == nullptr) {
      ASSIGN_OR_RETURN(model, LoadModel(app_, ref, options.min_position));
    }
    inference::ModelInferResponse response;
    RETURN_IF_ERROR(Infer(app_, *model, options, request, response));
    std::string binary;
    std::string json = EncodeInferJson(request, response, binary);
    if (binary.empty()) return JsonResponse(std::move(json));
    return HttpResponse{200,
                        json + binary,
                        "application/octet-stream",
                        {{kJsonLengthHeader, absl::StrCat(json.size())}}};
  }

  static absl::StatusOr<inference::ModelInferRequest> ReadRequest(const HttpRequest& http) {
    ASSIGN_OR_RETURN(const std::string body, http.read_body(kLargestRequestBytes));
    size_t length = body.size();
    if (const std::string given = http.header(kJsonLengthHeader);
        !given.empty() && !(absl::SimpleAtoi(given, &length) && length <= body.size())) {
      return Invalid(kJsonLengthHeader, " must be at most the body's ", body.size(), " bytes");
    }
    const absl::string_view all = body;
    return DecodeInferJson(all.substr(0, length), all.substr(length));
  }

  App& app_;
  const Access& access_;
  std::function<bool()> ready_;
  CallMetrics& posts_ = app_.telemetry().Call("RestPost");
  CallMetrics& gets_ = app_.telemetry().Call("RestGet");
};

}  // namespace

absl::StatusOr<std::unique_ptr<HttpListener>> StartRestServer(App& app, const Access& access,
                                                              const std::string& address,
                                                              const TlsFiles& tls,
                                                              std::function<bool()> ready) {
  return HttpListener::Start({.flag = "--http-listen",
                              .address = address,
                              .tls = tls,
                              .authenticates = access.needs_tokens(),
                              .connections = kMostConnections,
                              .keep_alive = true},
                             Routes(app, access, std::move(ready)));
}

}  // namespace learnd
