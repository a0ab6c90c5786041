#pragma once

#include <functional>
#include <memory>
#include <string>
#include <thread>

#include "absl/status/statusor.h"

namespace httplib {
class Server;
}

namespace learnd {

// Serves /metrics, /healthz and /readyz over HTTP until destroyed.
class ProbeServer {
 public:
  // `address` is HOST:PORT; port 0 picks a free one. The functions are called on other threads.
  static absl::StatusOr<std::unique_ptr<ProbeServer>> Start(const std::string& address,
                                                            std::function<std::string()> metrics,
                                                            std::function<bool()> ready);
  ~ProbeServer();

  int port() const { return port_; }

 private:
  ProbeServer();

  std::unique_ptr<httplib::Server> server_;
  std::thread thread_;
  int port_ = 0;
};

}  // namespace learnd
