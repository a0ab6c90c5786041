#include "server/models/model_store.h"

#include "absl/cleanup/cleanup.h"
#include "absl/strings/match.h"
#include "core/math/kernels/cpu_level.h"
#include "server/models/split_model.h"
#include "server/storage/blobs.h"
#include "server/storage/events.h"

namespace learnd {
namespace {

// What a reference means now: the live head, or else a version.
struct Resolved {
  ModelRecord model;
  std::optional<VersionRecord> version;
  std::optional<SplitRecord> split;

  int64_t id() const {
    if (split) return INT64_MAX - split->id;
    return version ? version->blob : -model.head->id;
  }
};

absl::StatusOr<Resolved> ResolveIn(Sql& sql, const ModelRef& ref) {
  Resolved resolved;
  ASSIGN_OR_RETURN(resolved.model, FindModel(sql, ref.name));
  if (!ref.bare() || !resolved.model.head) {
    ASSIGN_OR_RETURN(resolved.version, FindVersion(sql, resolved.model, ref));
  }
  if (!ref.alias.empty()) resolved.split = FindSplit(sql, resolved.model.id, ref.alias);
  return resolved;
}

absl::StatusOr<Resolved> Resolve(Database& database, const ModelRef& ref) {
  return database.ReadValue([&](Sql& sql) { return ResolveIn(sql, ref); });
}

// Those of `entries` whose reference now means something else.
std::vector<ModelRef> FindStale(Sql& sql, const std::vector<ModelCache::Entry>& entries) {
  std::vector<ModelRef> stale;
  for (const ModelCache::Entry& entry : entries) {
    const absl::StatusOr<Resolved> now = ResolveIn(sql, entry.ref);
    if (!now.ok() || now->id() != entry.id) stale.push_back(entry.ref);
  }
  return stale;
}

// The reference has just been resolved, so whatever is not found has been replaced since.
absl::Status LoadingError(const ModelRef& ref, const absl::Status& status) {
  return WithContext("model " + Quoted(ref.ToString()),
                     absl::IsNotFound(status) ? absl::AbortedError(status.message()) : status);
}

}  // namespace

class ModelStore::NameLock {
 public:
  NameLock(ModelStore& store, const std::string& name) : store_(store), name_(name) {
    std::unique_lock lock(store_.mutex_);
    store_.name_released_.wait(lock, [&] { return store_.locked_names_.insert(name_).second; });
  }
  NameLock(ModelStore& store, const std::string& name, std::try_to_lock_t)
      : store_(store), name_(name) {
    const std::lock_guard lock(store_.mutex_);
    held_ = store_.locked_names_.insert(name_).second;
  }
  ~NameLock() {
    if (!held_) return;
    const std::lock_guard lock(store_.mutex_);
    store_.locked_names_.erase(name_);
    store_.name_released_.notify_all();
  }

  bool held() const { return held_; }

 private:
  ModelStore& store_;
  const std::string& name_;
  bool held_ = true;
};

std::shared_ptr<ServedModel> ModelStore::FindLoaded(absl::string_view ref, uint64_t min_position) {
  std::shared_ptr<ServedModel> loaded = cache_.Find(ref);
  // A version is at position 0: another server may have started a live head from it.
  const bool behind = min_position > 0 && loaded != nullptr && !absl::StrContains(ref, '@') &&
                      loaded->state().position < min_position;
  return behind ? nullptr : loaded;
}

absl::StatusOr<std::shared_ptr<ServedModel>> ModelStore::Load(const ModelRef& ref,
                                                              uint64_t min_position) {
  if (!environment_.database.shared()) {
    if (auto loaded = cache_.Find(ref.ToString())) return loaded;
  } else if (!environment_.database.reachable()) {
    if (auto loaded = FindLoaded(ref.ToString(), min_position)) return loaded;
  }
  auto current = Retrying([&] {
    const NameLock lock(*this, ref.name);
    return LoadLocked(ref);
  });
  if (!absl::IsUnavailable(current.status())) return current;
  if (auto loaded = FindLoaded(ref.ToString(), min_position)) return loaded;
  return current;
}

absl::StatusOr<std::shared_ptr<ServedModel>> ModelStore::LoadLocked(const ModelRef& ref) {
  const absl::StatusOr<Resolved> resolved = Resolve(environment_.database, ref);
  if (absl::IsNotFound(resolved.status())) cache_.Remove(ref);
  RETURN_IF_ERROR(resolved.status());
  std::shared_ptr<ServedModel> model = cache_.FindById(resolved->id());
  // Whichever request lets go of a model last should not pay for freeing it.
  const auto free_later = [&pool = environment_.background](ServedModel* unused) {
    pool.Post([unused] { delete unused; });
  };
  if (const std::optional<SplitRecord>& split = resolved->split; model == nullptr && split) {
    ASSIGN_OR_RETURN(const auto incumbent, LoadLocked({ref.name, split->incumbent}));
    ASSIGN_OR_RETURN(const auto candidate, LoadLocked({ref.name, split->candidate}));
    model = std::make_shared<SplitModel>(*split, incumbent, candidate);
  } else if (model == nullptr && resolved->version) {
    auto trained = ReadStoredModel(environment_, resolved->version->blob);
    RETURN_IF_ERROR(LoadingError(ref, trained.status()));
    auto version = std::make_unique<ServedModel>(ModelState{ref.name, resolved->version->number},
                                                 *std::move(trained));
    model.reset(version.release(), free_later);
  } else if (model == nullptr) {
    auto live = LiveModel::Load(environment_, resolved->model);
    RETURN_IF_ERROR(LoadingError(ref, live.status()));
    model.reset(live->release(), free_later);
  } else if (auto* live = dynamic_cast<LiveModel*>(model.get())) {
    const absl::Status current = live->CatchUp(resolved->model.position);
    if (live->Health().ok()) RETURN_IF_ERROR(LoadingError(ref, current));
  }
  if (auto* live = dynamic_cast<LiveModel*>(model.get()))
    RETURN_IF_ERROR(ApplyGuard(*live, resolved->model.head->guard));
  cache_.Add({ref, resolved->id()}, model);
  return model;
}

absl::Status ModelStore::ApplyGuard(LiveModel& live, const GuardRecord& guard) {
  std::shared_ptr<ServedModel> stand_in;
  if (guard.stand_in != 0) {
    ASSIGN_OR_RETURN(stand_in, LoadLocked({live.name(), guard.stand_in}));
  }
  live.SetGuard(guard, std::move(stand_in));
  return absl::OkStatus();
}

// After a change to its model. A quarantined head gets another try, as a rollback may have cured
// it.
absl::Status ModelStore::RefreshHead(const std::string& name) {
  const auto live = std::dynamic_pointer_cast<LiveModel>(cache_.Find(name));
  if (live == nullptr) return absl::OkStatus();
  if (!live->Health().ok()) {
    cache_.Remove({name});
    return absl::OkStatus();
  }
  const absl::StatusOr<Resolved> now = Resolve(environment_.database, {name});
  if (!now.ok() || now->version || now->model.head->guard == live->guard()) return now.status();
  return LoadLocked({name}).status();
}

std::vector<std::shared_ptr<LiveModel>> ModelStore::LoadedHeads() const {
  std::vector<std::shared_ptr<LiveModel>> heads;
  for (const std::shared_ptr<ServedModel>& model : cache_.Models(/*only_heads=*/true))
    heads.push_back(std::static_pointer_cast<LiveModel>(model));
  return heads;
}

std::vector<std::shared_ptr<ServedModel>> ModelStore::Loaded() const {
  return cache_.Models(/*only_heads=*/false);
}

absl::StatusOr<std::shared_ptr<LiveModel>> ModelStore::OpenLive(const std::string& name,
                                                                const std::string& actor,
                                                                HeadMaker make) {
  return Retrying([&]() -> absl::StatusOr<std::shared_ptr<LiveModel>> {
    const NameLock lock(*this, name);
    RETURN_IF_ERROR(StartHead(name, actor, make));
    ASSIGN_OR_RETURN(const std::shared_ptr<ServedModel> served, LoadLocked({name}));
    if (auto live = std::dynamic_pointer_cast<LiveModel>(served)) return live;
    return absl::AbortedError("its live head was replaced");
  });
}

// Does nothing if there is one.
absl::Status ModelStore::StartHead(const std::string& name, const std::string& actor,
                                   HeadMaker make) {
  const absl::StatusOr<Resolved> existing = Resolve(environment_.database, {name});
  if (!existing.ok() && !absl::IsNotFound(existing.status())) return existing.status();
  if (existing.ok() && !existing->version) return absl::OkStatus();
  std::optional<TrainedModel> trained;
  if (existing.ok()) {
    ASSIGN_OR_RETURN(trained, ReadStoredModel(environment_, existing->version->blob));
  }
  RETURN_IF_ERROR(make(trained));
  LEARND_CHECK(trained && trained->model->online() != nullptr);
  const HeadRecord head{.base_version = existing.ok() ? existing->version->number : 0,
                        .learner = trained->recipe.learner,
                        .task = trained->model->signature().task->name};
  ASSIGN_OR_RETURN(const auto blob, BlobWriter::Of(environment_.database, Encode(*trained)));
  return Commit(name, [&](Sql& sql) -> absl::Status {
    const absl::StatusOr<Resolved> now = ResolveIn(sql, {name});
    if ((now.ok() ? now->id() : 0) != (existing.ok() ? existing->id() : 0))
      return absl::AbortedError("another replica changed it; try again");
    ASSIGN_OR_RETURN(const ModelRecord model, FindOrAddModel(sql, name));
    RecordEvent(
        sql, model.id, actor,
        absl::StrCat(
            "started a live head",
            head.base_version == 0 ? "" : absl::StrCat(" from version ", head.base_version)));
    return AddSnapshot(sql, AddHead(sql, model, head), {model.position, blob->Keep(sql)}, {});
  });
}

absl::StatusOr<uint32_t> ModelStore::Add(const NewVersion& version) {
  Database& database = environment_.database;
  ASSIGN_OR_RETURN(const auto blob, BlobWriter::Of(database, Encode(version.trained)));
  const NameLock lock(*this, version.name);
  if (!version.replace_live) return AddLocked(version, *blob, nullptr);
  return Retrying([&]() -> absl::StatusOr<uint32_t> {
    const absl::StatusOr<Resolved> existing = Resolve(database, {version.name});
    if (!existing.ok() && !absl::IsNotFound(existing.status())) return existing.status();
    if (!existing.ok() || existing->version) return AddLocked(version, *blob, nullptr);

    // It is loaded before it is closed, so that streams are refused for as short a time as can be.
    RETURN_IF_ERROR(LoadLocked({version.name}).status());
    const int64_t head = existing->model.head->id;
    const int64_t server = database.server_id();
    const absl::Cleanup reopen = [&] {
      database.Eventually([=](Sql& sql) { ReopenHead(sql, head, server); });
    };
    RETURN_IF_ERROR(database.Write([&](Sql& sql) {
      CloseHead(sql, head, server);
      return absl::OkStatus();
    }));
    ASSIGN_OR_RETURN(const std::shared_ptr<ServedModel> served, LoadLocked({version.name}));
    return AddLocked(version, *blob, dynamic_cast<LiveModel*>(served.get()));
  });
}

absl::StatusOr<uint32_t> ModelStore::AddLocked(const NewVersion& version, const BlobWriter& blob,
                                               LiveModel* replaced) {
  Database& database = environment_.database;
  std::unique_ptr<BlobWriter> frozen;
  ModelState state;
  if (replaced != nullptr) {
    ASSIGN_OR_RETURN(frozen, BlobWriter::Of(database, replaced->Export(state)));
  }
  uint32_t number = 0;
  RETURN_IF_ERROR(Commit(version.name, [&](Sql& sql) -> absl::Status {
    ASSIGN_OR_RETURN(const ModelRecord model, FindOrAddModel(sql, version.name));
    const auto add = [&](const VersionRecord& record, const Lineage& lineage,
                         const Recipe& recipe) {
      number = AddVersion(sql, model, record, SaveLineage(lineage, recipe, version.actor));
      RecordEvent(sql, model.id, version.actor,
                  absl::StrCat("added version ", number, " (", record.origin, ")"));
    };
    if (version.replace_live && model.head) {
      if (replaced == nullptr || replaced->head_id() != model.head->id ||
          (model.position != state.position && replaced->Health().ok())) {
        return absl::AbortedError("its live head has updates that were not frozen; try again");
      }
      add({0, frozen->Keep(sql), model.head->learner, model.head->task, replaced->rows_learned(),
           "frozen"},
          replaced->LineageAt(state.position), replaced->recipe());
      RetireHead(sql, model);
      RecordEvent(sql, model.id, version.actor, "ended the live head");
    }
    add({0, blob.Keep(sql), version.trained.recipe.learner,
         version.trained.model->signature().task->name, version.rows, version.origin},
        version.lineage, version.trained.recipe);
    return version.also ? version.also(sql, number) : absl::OkStatus();
  }));
  return number;
}

absl::Status ModelStore::Change(const std::string& name, const std::string& actor, Edit edit) {
  const NameLock lock(*this, name);
  const auto change = [&](Sql& sql) -> absl::Status {
    ASSIGN_OR_RETURN(const ModelRecord model, FindModel(sql, name));
    ASSIGN_OR_RETURN(const std::string what, edit(sql, model));
    RecordEvent(sql, model.id, actor, what);
    return absl::OkStatus();
  };
  return Commit(name, change, /*may_delete=*/true);
}

absl::Status ModelStore::Commit(const std::string& name, const Database::Work& change,
                                bool may_delete) {
  std::vector<ModelRef> stale;
  const std::vector<ModelCache::Entry> entries = cache_.Entries(name, /*numbered=*/may_delete);
  const absl::Status status = environment_.database.Write([&](Sql& sql) {
    RETURN_IF_ERROR(change(sql));
    AnnounceChange(sql, name);
    stale = FindStale(sql, entries);
    return absl::OkStatus();
  });
  RETURN_IF_ERROR(status);
  for (const ModelRef& ref : stale) cache_.Remove(ref);
  RefreshHead(name).IgnoreError();  // The change is made, whatever this says.
  return absl::OkStatus();
}

void ModelStore::Follow() {
  std::map<int64_t, std::weak_ptr<LiveModel>> heads;
  std::vector<int64_t> head_ids;
  for (const std::shared_ptr<LiveModel>& live : LoadedHeads()) {
    heads[live->head_id()] = live;
    head_ids.push_back(live->head_id());
  }
  const Stopwatch since_read;
  const auto news = environment_.database.ReadValue([&](Sql& sql) {
    return std::pair(ChangesSince(sql, revision_), FindLogEnds(sql, head_ids, kernels::CpuLevel()));
  });
  if (!news.ok()) return;
  const auto& [changes, ends] = *news;
  for (const auto& [head, end] : ends) {
    if (const auto live = heads[head].lock()) live->Follow(end, since_read);
  }
  revision_ = changes.revision;
  changed_names_.insert(changes.names.begin(), changes.names.end());
  if (!changes.complete) {
    // Those that are being loaded come first, or one could be missed on its way into the cache.
    std::unique_lock lock(mutex_);
    changed_names_.insert(locked_names_.begin(), locked_names_.end());
    lock.unlock();
    changed_names_.merge(cache_.Names());
  }
  ForgetChanged();
}

// A name that is being loaded is left for the next time, so that it holds up no other.
void ModelStore::ForgetChanged() {
  std::erase_if(changed_names_, [this](const std::string& name) {
    const NameLock lock(*this, name, std::try_to_lock);
    if (!lock.held()) return false;
    const std::vector<ModelCache::Entry> entries = cache_.Entries(name, /*numbered=*/true);
    if (entries.empty()) return true;
    const auto stale =
        environment_.database.ReadValue([&](Sql& sql) { return FindStale(sql, entries); });
    if (!stale.ok()) return false;
    for (const ModelRef& ref : *stale) cache_.Remove(ref);
    return !absl::IsUnavailable(RefreshHead(name));
  });
}

}  // namespace learnd
