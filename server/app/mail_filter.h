#pragma once

#include <mutex>
#include <string>
#include <vector>

#include "core/data/mail_rows.h"
#include "server/app/updates.h"

namespace learnd {

// Checks and learns single messages with one spam model, which it creates on first use. Calls may
// wait for the disk. Thread-safe.
class MailFilter {
 public:
  MailFilter(App& app, std::string model) : app_(app), model_(std::move(model)) {}

  absl::StatusOr<MailVerdict> Check(std::string message, const std::string& user, bool explain);
  // Returns once the feedback is durable.
  absl::StatusOr<Effect> Teach(std::string message, const std::string& user, SpamLabel label);

 private:
  absl::StatusOr<std::shared_ptr<ServedModel>> LoadOrCreate();
  absl::StatusOr<Effect> Send(const Table& row, const std::string& producer);

  App& app_;
  const std::string model_;
  std::mutex mutex_;
  // Each call in progress is a producer of its own. Using them again keeps the store's list short.
  std::vector<std::string> idle_producers_;
};

}  // namespace learnd
