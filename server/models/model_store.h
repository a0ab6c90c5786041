#pragma once

#include <condition_variable>
#include <set>

#include "server/models/live_model.h"
#include "server/models/model_cache.h"

namespace learnd {

// What a new version does to the live head of its name.
enum class LivePolicy : uint8_t { kUnspecified, kReplace, kKeep };

struct NewVersion {
  std::string name;
  const TrainedModel& trained;
  uint64_t rows = 0;
  std::string origin;
  bool replace_live = false;  // Freeze the live head, if any, as the version before this one.
};

// The stored models, loaded when first used. Every change is durable and atomic. Only FindLoaded
// and Loaded never wait for the disk, and work on one name never waits for another's. Thread-safe.
class ModelStore {
 public:
  // Given the latest version, or null if the name is new, checks it or makes the first state.
  using HeadMaker = absl::FunctionRef<absl::Status(std::optional<TrainedModel>& model)>;

  ModelStore(const ModelEnvironment& environment, uint64_t cache_bytes)
      : environment_(environment), cache_(cache_bytes) {}

  std::shared_ptr<ServedModel> FindLoaded(absl::string_view ref) { return cache_.Find(ref); }
  absl::StatusOr<std::shared_ptr<ServedModel>> Load(const ModelRef& ref);
  // Each loaded model, once.
  std::vector<std::shared_ptr<ServedModel>> Loaded() const;

  // The live head of `name`. If there is none, one is started from what `make` leaves in its
  // argument, which must be able to learn online.
  absl::StatusOr<std::shared_ptr<LiveModel>> OpenLive(const std::string& name, HeadMaker make);

  // Returns the version's number.
  absl::StatusOr<uint32_t> Add(const NewVersion& version);
  // Points `alias` at the version that `ref` names, and returns its number.
  absl::StatusOr<uint32_t> Alias(const ModelRef& ref, const std::string& alias);
  // Deletes what `ref` names: everything under a bare name, a version, or only an alias.
  absl::Status Delete(const ModelRef& ref);

 private:
  class NameLock;

  // These need the name's lock.
  absl::StatusOr<std::shared_ptr<ServedModel>> LoadLocked(const ModelRef& ref);
  absl::StatusOr<TrainedModel> ReadVersion(const VersionRecord& version) const;
  absl::StatusOr<uint32_t> AddLocked(const NewVersion& version, LiveModel* replaced);
  // Commits `change`, then forgets the references of `name` that now mean something else.
  absl::Status Change(const std::string& name, const Database::Work& change);

  const ModelEnvironment& environment_;
  ModelCache cache_;
  std::mutex mutex_;
  std::condition_variable name_released_;
  std::set<std::string> locked_names_;
};

}  // namespace learnd
