#include "server/models/model_cache.h"

#include <algorithm>

namespace learnd {
namespace {

constexpr size_t kMostLoadedModels = 4096;

}  // namespace

std::shared_ptr<ServedModel> ModelCache::Find(absl::string_view ref) {
  const std::lock_guard lock(mutex_);
  const auto found = entries_.find(ref);
  if (found == entries_.end()) return nullptr;
  found->second.last_use = ++uses_;
  return found->second.model;
}

void ModelCache::Add(const ModelRef& ref, int64_t id, std::shared_ptr<ServedModel> model) {
  size_t bytes = 0;
  model->Read([&](const Model& loaded, const ModelState&) { bytes = loaded.MemoryBytes(); });
  std::vector<std::shared_ptr<ServedModel>> evicted;  // Freed after the lock.
  const std::lock_guard lock(mutex_);
  entries_[ref.ToString()] = {ref, id, std::move(model), bytes, ++uses_};
  Evict(evicted);
}

void ModelCache::Remove(const ModelRef& ref) {
  decltype(entries_)::node_type removed;  // Freed after the lock.
  const std::lock_guard lock(mutex_);
  removed = entries_.extract(ref.ToString());
}

std::vector<ModelCache::Entry> ModelCache::Entries(absl::string_view name) const {
  std::vector<Entry> entries;
  const std::lock_guard lock(mutex_);
  for (const auto& [ref, entry] : entries_) {
    if (name.empty() || entry.ref.name == name) entries.push_back(entry);
  }
  return entries;
}

void ModelCache::Evict(std::vector<std::shared_ptr<ServedModel>>& evicted) {
  absl::flat_hash_map<int64_t, int64_t> entries_of_model;
  std::vector<const Entry*> by_age;
  uint64_t bytes = 0;
  for (const auto& [ref, entry] : entries_) {
    if (entries_of_model[entry.id]++ == 0) bytes += entry.bytes;
    by_age.push_back(&entry);
  }
  const auto over_budget = [&] {
    return bytes > max_bytes_ || entries_.size() > kMostLoadedModels;
  };
  if (!over_budget()) return;
  std::ranges::sort(by_age, {}, &Entry::last_use);
  for (const Entry* entry : by_age) {
    if (!over_budget()) return;
    if (entry->model.use_count() > entries_of_model[entry->id]) continue;
    if (--entries_of_model[entry->id] == 0) {
      bytes -= entry->bytes;
      evicted.push_back(entry->model);
    }
    entries_.erase(entry->ref.ToString());
  }
}

}  // namespace learnd
