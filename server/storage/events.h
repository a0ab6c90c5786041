#pragma once

#include <string>
#include <vector>

#include "server/storage/sql.h"

namespace learnd {

// Something that was done to a model.
struct EventRecord {
  int64_t created = 0;
  std::string actor;      // The name of a token, or empty if the server needs none.
  uint64_t position = 0;  // The model's, just after.
  std::string what;
};

// Keeps each model's latest 1,000. Does nothing if the model is gone.
void RecordEvent(Sql& sql, int64_t model, const std::string& actor, const std::string& what);
// Oldest first.
std::vector<EventRecord> ListEvents(Sql& sql, int64_t model);

}  // namespace learnd
