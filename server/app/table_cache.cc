#include "server/app/table_cache.h"

#include <algorithm>

namespace learnd {

std::optional<Table> TableCache::Find(int64_t blob) {
  const std::lock_guard lock(mutex_);
  const auto found = std::ranges::find(entries_, blob, &Entry::blob);
  if (found == entries_.end()) return std::nullopt;
  found->since_use = {};
  entries_.splice(entries_.begin(), entries_, found);
  return found->table;
}

void TableCache::Add(int64_t blob, const Table& table) {
  const size_t bytes = table.MemoryBytes();
  if (bytes > max_bytes_) return;
  const std::lock_guard lock(mutex_);
  size_t total = bytes;
  entries_.remove_if([&](const Entry& entry) {
    return entry.blob == blob || (total += entry.bytes) > max_bytes_;
  });
  entries_.push_front({blob, table, bytes});
}

void TableCache::DropUnused() {
  constexpr double kSecondsKept = 60;
  const std::lock_guard lock(mutex_);
  entries_.remove_if([](const Entry& entry) { return entry.since_use.Seconds() > kSecondsKept; });
}

}  // namespace learnd
