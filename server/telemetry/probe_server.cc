#include "server/telemetry/probe_server.h"

#include <httplib.h>

#include "absl/strings/numbers.h"
#include "absl/strings/strip.h"
#include "core/data/status.h"

namespace learnd {

ProbeServer::ProbeServer() : server_(std::make_unique<httplib::Server>()) {}

absl::StatusOr<std::unique_ptr<ProbeServer>> ProbeServer::Start(
    const std::string& address, std::function<std::string()> metrics, std::function<bool()> ready) {
  std::unique_ptr<ProbeServer> probes(new ProbeServer);
  const size_t colon = address.rfind(':');
  int port = 0;
  if (colon == std::string::npos || !absl::SimpleAtoi(address.substr(colon + 1), &port) ||
      port < 0 || port > UINT16_MAX) {
    return Invalid("--metrics-listen takes HOST:PORT, not ", Quoted(address));
  }
  const std::string host(absl::StripSuffix(absl::StripPrefix(address.substr(0, colon), "["), "]"));

  httplib::Server& server = *probes->server_;
  server.new_task_queue = [] { return new httplib::ThreadPool(4); };
  // A connection that is kept open would hold one of those threads.
  server.set_keep_alive_max_count(1);
  server.set_payload_max_length(0);
  // The default also sets SO_REUSEPORT, which would let two servers share the port unnoticed.
  server.set_socket_options([](int socket) {
    const int on = 1;
    setsockopt(socket, SOL_SOCKET, SO_REUSEADDR, &on, sizeof(on));
  });
  server.Get("/metrics", [metrics = std::move(metrics)](const auto&, httplib::Response& response) {
    response.set_content(metrics(), "text/plain; version=0.0.4");
  });
  server.Get("/healthz", [](const auto&, httplib::Response& response) {
    response.set_content("ok\n", "text/plain");
  });
  server.Get("/readyz", [ready = std::move(ready)](const auto&, httplib::Response& response) {
    response.status = ready() ? 200 : 503;
    response.set_content(response.status == 200 ? "ready\n" : "not ready\n", "text/plain");
  });

  probes->port_ = port == 0                         ? server.bind_to_any_port(host)
                  : server.bind_to_port(host, port) ? port
                                                    : -1;
  if (probes->port_ < 0) {
    return absl::FailedPreconditionError(
        absl::StrCat("cannot listen on ", address, "; free the port or change --metrics-listen"));
  }
  probes->thread_ = std::thread([&server] { server.listen_after_bind(); });
  while (!server.is_running()) std::this_thread::yield();  // Until then, stop() does nothing.
  return probes;
}

ProbeServer::~ProbeServer() {
  server_->stop();
  if (thread_.joinable()) thread_.join();
}

}  // namespace learnd
