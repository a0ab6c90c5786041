#pragma once

#include <map>
#include <string>

#include "server/storage/sql.h"

namespace learnd {

// The rows between two positions; of those, only one producer's or user's if either is named.
struct RowChoice {
  uint64_t from = 0;
  uint64_t to = 0;
  std::string producer;
  std::string user;

  bool takes_all() const { return producer.empty() && user.empty(); }
};

// The state of an epoch is that of its head's log without `left_out`, and without whatever the
// epoch `parent` is without. Epoch 0 leaves out nothing.
struct RollbackRecord {
  uint64_t parent = 0;
  RowChoice left_out;
};
using Rollbacks = std::map<uint64_t, RollbackRecord>;  // By epoch.

Rollbacks ListRollbacks(Sql& sql, int64_t head);
void AddRollback(Sql& sql, int64_t head, uint64_t epoch, const RollbackRecord& rollback);

}  // namespace learnd
