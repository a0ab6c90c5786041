#pragma once

#include "server/runtime/http_listener.h"

namespace learnd {

inline constexpr char kMetricsContentType[] = "text/plain; version=0.0.4";

// Serves /metrics, /healthz and /readyz over plain HTTP, where a token would not be safe. The
// metrics name models, so beyond loopback they are shown only if `public_metrics`. The functions
// are called on other threads.
absl::StatusOr<std::unique_ptr<HttpListener>> StartProbeServer(const std::string& address,
                                                               bool public_metrics,
                                                               std::function<std::string()> metrics,
                                                               std::function<bool()> ready);

}  // namespace learnd
