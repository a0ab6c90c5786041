#pragma once

#include <list>
#include <mutex>
#include <optional>

#include "core/data/table.h"
#include "server/runtime/clock.h"

namespace learnd {

// The stored data sets that jobs have used in the last minute, by blob, so that trying several
// recipes reads the store once. Thread-safe.
class TableCache {
 public:
  explicit TableCache(size_t max_bytes) : max_bytes_(max_bytes) {}

  std::optional<Table> Find(int64_t blob);
  void Add(int64_t blob, const Table& table);
  void DropUnused();

 private:
  struct Entry {
    int64_t blob;
    Table table;
    size_t bytes;
    Stopwatch since_use;
  };

  const size_t max_bytes_;
  std::mutex mutex_;
  std::list<Entry> entries_;  // The latest used first.
};

}  // namespace learnd
