#pragma once

#include "server/app/app.h"
#include "server/models/rebuild.h"
#include "server/storage/events.h"

// Looking back over a live head's log, and taking some of it back. All may wait for the disk.

namespace learnd {

// A point in a log.
struct Moment {
  bool is_time = false;
  int64_t value = 0;  // A position, or Unix microseconds.
};

// Give `to`, or `undo`, or any of the four that choose rows.
struct RollbackRequest {
  std::string model;
  std::string actor;
  std::optional<Moment> to;
  bool undo = false;
  std::string producer;
  std::string user;
  std::optional<Moment> since;
  std::optional<Moment> until;
  bool preview = false;  // Store the result as a version, and leave the head alone.
};

struct RollbackResult {
  ModelState state;
  uint64_t rows_left_out = 0;
  std::vector<std::string> notes;
};

// The head goes on predicting and learning meanwhile, and keeps what arrives.
absl::StatusOr<RollbackResult> Rollback(App& app, const RollbackRequest& request,
                                        absl::FunctionRef<bool()> cancelled);

// Adds the live head's present state as a version. The head goes on.
absl::StatusOr<ModelState> Freeze(App& app, const std::string& name, const std::string& actor);

struct History {
  std::vector<EventRecord> events;
  std::vector<std::pair<std::string, ProducerRecord>> producers;
  std::optional<KeptLog> log;  // If there is a live head.
};
absl::StatusOr<History> GetHistory(App& app, const std::string& name);

}  // namespace learnd
