#pragma once

#include <memory>
#include <string>

#include "server/app/access.h"
#include "server/app/app.h"
#include "server/runtime/tls.h"

namespace learnd {

inline constexpr int kLargestRequestBytes = 64 << 20;

// Serves learnd.v1, Open Inference, health and reflection over gRPC.
class RpcServer {
 public:
  // `address` is HOST:PORT; port 0 picks a free one. Clients make their later calls on a new
  // connection after about `connection_seconds`, which spreads them over replicas.
  static absl::StatusOr<std::unique_ptr<RpcServer>> Start(App& app, const Access& access,
                                                          const std::string& address,
                                                          const TlsFiles& tls,
                                                          double connection_seconds);
  virtual ~RpcServer() = default;

  virtual int port() const = 0;
  // Refuses new calls, ends the two-way streams once they have answered what they read, gives
  // other calls and the jobs `seconds` to end, and then stops those left.
  virtual void Drain(double seconds) = 0;
};

}  // namespace learnd
