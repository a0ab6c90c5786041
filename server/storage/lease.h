#pragma once

#include <map>
#include <thread>

#include "server/storage/database.h"

namespace learnd {

// Keeps this server listed in the store, which is its lease on the jobs that it has claimed, the
// blobs that it is writing and the heads that it has closed. It strikes off any server that has
// shown no sign of life while this one showed ten, so no clocks are compared, and an outage of the
// database costs nobody their lease.
class Lease {
 public:
  // On a store that is not shared, this takes over from the previous server at once.
  Lease(Database& database, double seconds);
  // Strikes this server off.
  ~Lease();

 private:
  struct Silence {
    int64_t beats = 0;  // The other server's, when last seen.
    int length = 0;     // In this server's beats.
  };

  void Beat();

  Database& database_;
  std::map<int64_t, Silence> others_;
  std::jthread heart_;
};

}  // namespace learnd
