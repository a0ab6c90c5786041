#include "server/telemetry/probe_server.h"

#include "proto/address.h"

namespace learnd {

absl::StatusOr<std::unique_ptr<HttpListener>> StartProbeServer(const std::string& address,
                                                               bool public_metrics,
                                                               std::function<std::string()> metrics,
                                                               std::function<bool()> ready) {
  return HttpListener::Start(
      {.flag = "--metrics-listen", .address = address},
      [show_metrics = public_metrics || IsLoopback(address), metrics = std::move(metrics),
       ready = std::move(ready)](const HttpRequest& request) -> HttpResponse {
        if (request.is_post) return HttpError(absl::UnimplementedError("only GET is served"));
        if (request.path == "/healthz") return {200, "ok\n"};
        if (request.path == "/readyz")
          return ready() ? HttpResponse{200, "ready\n"} : HttpResponse{503, "not ready\n"};
        if (request.path != "/metrics")
          return HttpError(absl::NotFoundError("this port has /metrics, /healthz and /readyz"));
        if (show_metrics) return {200, metrics(), kMetricsContentType};
        return HttpError(absl::PermissionDeniedError(
            "the metrics name models, so beyond loopback they need --public-metrics; or read "
            "them from --http-listen with a token"));
      });
}

}  // namespace learnd
