#pragma once

#include <string>
#include <variant>

#include "server/app/app.h"

namespace learnd {

struct Flags {
  AppOptions app;
  std::string listen = "127.0.0.1:7070";
  std::string metrics_listen = "127.0.0.1:9070";
  double drain_seconds = 8;
};

// The flags and their environment variables; or, having printed help or an error, an exit code.
std::variant<Flags, int> ParseFlags(int argc, char** argv);

}  // namespace learnd
