#pragma once

#include <condition_variable>
#include <set>

#include "server/models/live_model.h"
#include "server/models/model_cache.h"

namespace learnd {

class BlobWriter;

// Repeats `attempt` while it is ABORTED, as it is when another server changes the same model.
template <class Attempt>
auto Retrying(const Attempt& attempt) {
  constexpr int kMostTries = 5;
  for (int tries = 1;; ++tries) {
    auto result = attempt();
    if (!absl::IsAborted(result.status()) || tries == kMostTries) return result;
  }
}

// What a new version does to the live head of its name.
enum class LivePolicy : uint8_t { kUnspecified, kReplace, kKeep };

struct NewVersion {
  std::string name;
  const TrainedModel& trained;
  uint64_t rows = 0;
  std::string origin;
  bool replace_live = false;  // Freeze the live head, if any, as the version before this one.
  // If set, a further part of the transaction that adds the version, given its number.
  std::function<absl::Status(Sql&, uint32_t)> also;
  Lineage lineage;
  std::string actor;
};

// The stored models, loaded when first used. Every change is durable and atomic. Only FindLoaded
// and Loaded never wait for the disk, and work on one name never waits for another's. Thread-safe.
//
// On a shared store, FindLoaded may be a moment behind what other servers have done. All else
// asks the store first. An `actor` is who to name in the model's history.
class ModelStore {
 public:
  // Given the latest version, or null if the name is new, checks it or makes the first state.
  using HeadMaker = absl::FunctionRef<absl::Status(std::optional<TrainedModel>& model)>;

  ModelStore(const ModelEnvironment& environment, uint64_t cache_bytes)
      : environment_(environment), cache_(cache_bytes) {}

  // Null unless it is loaded and sure to reflect the log up to `min_position`.
  std::shared_ptr<ServedModel> FindLoaded(absl::string_view ref, uint64_t min_position = 0);
  // While the store is unavailable, gives what FindLoaded would.
  absl::StatusOr<std::shared_ptr<ServedModel>> Load(const ModelRef& ref, uint64_t min_position = 0);
  // Each loaded model, once.
  std::vector<std::shared_ptr<ServedModel>> Loaded() const;
  std::vector<std::shared_ptr<LiveModel>> LoadedHeads() const;
  const ModelEnvironment& environment() const { return environment_; }

  // The live head of `name`. If there is none, one is started from what `make` leaves in its
  // argument, which must be able to learn online.
  absl::StatusOr<std::shared_ptr<LiveModel>> OpenLive(const std::string& name,
                                                      const std::string& actor, HeadMaker make);

  // Returns the version's number.
  absl::StatusOr<uint32_t> Add(const NewVersion& version);
  // Makes any other change to a model that exists. `edit` gives the sentence for its history.
  using Edit = absl::FunctionRef<absl::StatusOr<std::string>(Sql&, const ModelRecord&)>;
  absl::Status Change(const std::string& name, const std::string& actor, Edit edit);

  // Takes in what other servers have changed and logged. Not to be called from two threads at once.
  void Follow();

 private:
  class NameLock;

  void ForgetChanged();
  // These need the name's lock.
  absl::StatusOr<std::shared_ptr<ServedModel>> LoadLocked(const ModelRef& ref);
  absl::Status StartHead(const std::string& name, const std::string& actor, HeadMaker make);
  absl::Status ApplyGuard(LiveModel& live, const GuardRecord& guard);
  absl::Status RefreshHead(const std::string& name);
  absl::StatusOr<uint32_t> AddLocked(const NewVersion& version, const BlobWriter& blob,
                                     LiveModel* replaced);
  // Commits `change`, then forgets the references of `name` that now mean something else.
  absl::Status Commit(const std::string& name, const Database::Work& change,
                      bool may_delete = false);

  const ModelEnvironment& environment_;
  ModelCache cache_;
  std::mutex mutex_;
  std::condition_variable name_released_;
  std::set<std::string> locked_names_;

  // For Follow.
  int64_t revision_ = 0;
  std::set<std::string> changed_names_;
};

}  // namespace learnd
