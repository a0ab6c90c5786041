#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <set>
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
    int64_t id = 0;  // Of the stored thing: equal ids are one model. A live head's is negative.
  };

  explicit ModelCache(uint64_t max_bytes) : max_bytes_(max_bytes) {}

  // Null if absent. `ref` is spelt as by ModelRef::ToString.
  std::shared_ptr<ServedModel> Find(absl::string_view ref);
  std::shared_ptr<ServedModel> FindById(int64_t id) const;
  // Then evicts the least recently used models while over budget. One that is in use stays, so
  // there is never a second copy of a live head.
  void Add(const Entry& entry, const std::shared_ptr<ServedModel>& model);
  void Remove(const ModelRef& ref);

  // Those of one model name. Without `numbered`, only the bare name and the aliases.
  std::vector<Entry> Entries(const std::string& name, bool numbered) const;
  std::set<std::string> Names() const;
  // Each once.
  std::vector<std::shared_ptr<ServedModel>> Models(bool only_heads) const;

 private:
  using Freed = std::vector<std::shared_ptr<ServedModel>>;  // To be let go of after the lock.
  struct Loaded {
    std::shared_ptr<ServedModel> model;
    size_t bytes = 0;
    int references = 0;
  };
  struct Reference {
    Entry entry;
    Loaded* loaded = nullptr;
    uint64_t last_use = 0;
  };

  void Erase(const std::string& ref, Freed& freed);
  void Evict(Freed& freed);

  const uint64_t max_bytes_;
  mutable std::mutex mutex_;
  std::map<int64_t, Loaded> models_;
  absl::flat_hash_map<std::string, Reference> references_;
  std::set<std::tuple<std::string, uint32_t, std::string>> by_name_;  // Name, version and alias.
  uint64_t bytes_ = 0;
  uint64_t uses_ = 0;
};

}  // namespace learnd
