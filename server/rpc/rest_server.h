#pragma once

#include "server/app/access.h"
#include "server/app/app.h"
#include "server/runtime/http_listener.h"

namespace learnd {

// Serves Open Inference over REST, and /metrics for callers with a token. `address` is HOST:PORT.
// `ready` is called on other threads.
absl::StatusOr<std::unique_ptr<HttpListener>> StartRestServer(App& app, const Access& access,
                                                              const std::string& address,
                                                              const TlsFiles& tls,
                                                              std::function<bool()> ready);

}  // namespace learnd
