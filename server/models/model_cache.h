#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "server/models/served_model.h"
#include "server/storage/model_records.h"

namespace learnd {

// The loaded models, by the references that have been used for them. Thread-safe.
class ModelCache {
 public:
  struct Entry {
    ModelRef ref;
    int64_t id = 0;  // Of the stored thing: equal ids are one model.
    std::shared_ptr<ServedModel> model;
    size_t bytes = 0;
    uint64_t last_use = 0;
  };

  explicit ModelCache(uint64_t max_bytes) : max_bytes_(max_bytes) {}

  // Null if absent. `ref` is spelt as by ModelRef::ToString.
  std::shared_ptr<ServedModel> Find(absl::string_view ref);
  // Then evicts the least recently used models while over budget. One that is in use stays, so
  // there is never a second copy of a live head.
  void Add(const ModelRef& ref, int64_t id, std::shared_ptr<ServedModel> model);
  void Remove(const ModelRef& ref);
  // Those of one model name, or with no name, all.
  std::vector<Entry> Entries(absl::string_view name = "") const;

 private:
  void Evict(std::vector<std::shared_ptr<ServedModel>>& evicted);

  const uint64_t max_bytes_;
  mutable std::mutex mutex_;
  absl::flat_hash_map<std::string, Entry> entries_;
  uint64_t uses_ = 0;
};

}  // namespace learnd
