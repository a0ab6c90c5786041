#include "server/models/model_cache.h"

#include <algorithm>

namespace learnd {
namespace {

constexpr size_t kMostReferences = 4096;

}  // namespace

std::shared_ptr<ServedModel> ModelCache::Find(absl::string_view ref) {
  const std::lock_guard lock(mutex_);
  const auto found = references_.find(ref);
  if (found == references_.end()) return nullptr;
  found->second.last_use = ++uses_;
  return found->second.loaded->model;
}

std::shared_ptr<ServedModel> ModelCache::FindById(int64_t id) const {
  const std::lock_guard lock(mutex_);
  const auto found = models_.find(id);
  return found == models_.end() ? nullptr : found->second.model;
}

void ModelCache::Add(const Entry& entry, const std::shared_ptr<ServedModel>& model) {
  size_t bytes = 0;
  model->Read([&](const Model& loaded, const ModelState&) { bytes = loaded.MemoryBytes(); });
  const std::string ref = entry.ref.ToString();
  Freed freed;
  const std::lock_guard lock(mutex_);
  Erase(ref, freed);
  Loaded& loaded = models_.try_emplace(entry.id, model).first->second;
  bytes_ += bytes - std::exchange(loaded.bytes, bytes);
  ++loaded.references;
  references_[ref] = {entry, &loaded, ++uses_};
  by_name_.emplace(entry.ref.name, entry.ref.version, entry.ref.alias);
  Evict(freed);
}

void ModelCache::Remove(const ModelRef& ref) {
  Freed freed;
  const std::lock_guard lock(mutex_);
  Erase(ref.ToString(), freed);
}

std::vector<ModelCache::Entry> ModelCache::Entries(const std::string& name, bool numbered) const {
  std::vector<Entry> entries;
  const std::lock_guard lock(mutex_);
  for (auto key = by_name_.lower_bound({name, 0, ""}); key != by_name_.end(); ++key) {
    const auto ref = std::make_from_tuple<ModelRef>(*key);
    if (ref.name != name || (ref.version != 0 && !numbered)) break;
    entries.push_back(references_.at(ref.ToString()).entry);
  }
  return entries;
}

std::set<std::string> ModelCache::Names() const {
  std::set<std::string> names;
  const std::lock_guard lock(mutex_);
  for (const auto& [name, version, alias] : by_name_) names.insert(name);
  return names;
}

std::vector<std::shared_ptr<ServedModel>> ModelCache::Models(bool only_heads) const {
  std::vector<std::shared_ptr<ServedModel>> models;
  const std::lock_guard lock(mutex_);
  for (const auto& [id, loaded] : models_) {
    if (only_heads && id > 0) break;
    models.push_back(loaded.model);
  }
  return models;
}

void ModelCache::Erase(const std::string& ref, Freed& freed) {
  const auto node = references_.extract(ref);
  if (node.empty()) return;
  const auto& [entry, loaded, last_use] = node.mapped();
  by_name_.erase({entry.ref.name, entry.ref.version, entry.ref.alias});
  if (--loaded->references > 0) return;
  bytes_ -= loaded->bytes;
  freed.push_back(std::move(loaded->model));
  models_.erase(entry.id);
}

// It makes room for many references at once, so that few loads pay for the sorting.
void ModelCache::Evict(Freed& freed) {
  if (bytes_ <= max_bytes_ && references_.size() <= kMostReferences) return;
  std::vector<std::pair<uint64_t, std::string>> by_age;
  for (const auto& [ref, reference] : references_) {
    if (reference.loaded->model.use_count() == 1) by_age.emplace_back(reference.last_use, ref);
  }
  std::ranges::sort(by_age);
  for (const auto& [last_use, ref] : by_age) {
    if (bytes_ <= max_bytes_ && references_.size() <= kMostReferences / 16 * 15) return;
    Erase(ref, freed);
  }
}

}  // namespace learnd
