#pragma once

#include <memory>
#include <string>
#include <vector>

#include "core/data/mail_rows.h"
#include "server/app/app.h"

namespace learnd {

struct SpamdOptions {
  std::string listen;  // HOST:PORT, or unix:PATH.
  std::string model = kDefaultSpamModel;
  std::vector<std::string> allowed;  // Addresses and networks. Needed beyond loopback.
  double idle_seconds = 10;
};

// Answers spamc until destroyed. The protocol has no authentication, so whoever may connect may
// check and teach as any user.
class SpamdServer {
 public:
  static absl::StatusOr<std::unique_ptr<SpamdServer>> Start(App& app, const SpamdOptions& options);
  // Finishes the requests that have arrived whole.
  virtual ~SpamdServer() = default;

  // With the port that was chosen, if 0 was asked for.
  virtual std::string address() const = 0;
};

}  // namespace learnd
