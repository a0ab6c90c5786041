#pragma once

#include <string>
#include <variant>

#include "server/app/app.h"
#include "server/rpc/spamd_server.h"
#include "server/runtime/tls.h"

namespace learnd {

struct Flags {
  enum class Command : uint8_t { kServe, kAddToken, kRevokeToken, kCheckHealth, kBackUp, kRestore };
  struct TokenArguments {
    std::string name;
    std::string rights;
    std::string models = "*";
  };

  Command command = Command::kServe;
  TokenArguments token;
  std::string backup_file;

  AppOptions app;
  std::string listen = "127.0.0.1:7070";
  std::string metrics_listen = "127.0.0.1:9070";
  std::string http_listen;
  SpamdOptions spamd;
  double drain_seconds = 8;
  double connection_seconds = 300;

  std::string tokens;
  TlsFiles tls;
  std::string credentials;
  std::vector<std::string> tls_names;
  bool trust_network = false;
  bool public_metrics = false;
};

// The flags and their environment variables; or, having printed help or an error, an exit code.
std::variant<Flags, int> ParseFlags(int argc, char** argv);

}  // namespace learnd
