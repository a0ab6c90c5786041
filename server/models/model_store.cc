#include "server/models/model_store.h"

#include "server/storage/blobs.h"

namespace learnd {
namespace {

// What a reference means now: the live head, or else a version.
struct Resolved {
  ModelRecord model;
  std::optional<VersionRecord> version;

  int64_t id() const { return version ? version->blob : -model.head->id; }
};

absl::StatusOr<Resolved> ResolveIn(Sql& sql, const ModelRef& ref) {
  Resolved resolved;
  ASSIGN_OR_RETURN(resolved.model, FindModel(sql, ref.name));
  if (!ref.bare() || !resolved.model.head) {
    ASSIGN_OR_RETURN(resolved.version, FindVersion(sql, resolved.model, ref));
  }
  return resolved;
}

absl::StatusOr<Resolved> Resolve(Database& database, const ModelRef& ref) {
  return database.ReadValue([&](Sql& sql) { return ResolveIn(sql, ref); });
}

}  // namespace

class ModelStore::NameLock {
 public:
  NameLock(ModelStore& store, const std::string& name) : store_(store), name_(name) {
    std::unique_lock lock(store_.mutex_);
    store_.name_released_.wait(lock, [&] { return store_.locked_names_.insert(name_).second; });
  }
  ~NameLock() {
    const std::lock_guard lock(store_.mutex_);
    store_.locked_names_.erase(name_);
    store_.name_released_.notify_all();
  }

 private:
  ModelStore& store_;
  const std::string& name_;
};

absl::StatusOr<std::shared_ptr<ServedModel>> ModelStore::Load(const ModelRef& ref) {
  if (auto loaded = cache_.Find(ref.ToString())) return loaded;
  const NameLock lock(*this, ref.name);
  return LoadLocked(ref);
}

absl::StatusOr<std::shared_ptr<ServedModel>> ModelStore::LoadLocked(const ModelRef& ref) {
  if (auto loaded = cache_.Find(ref.ToString())) return loaded;
  ASSIGN_OR_RETURN(const Resolved resolved, Resolve(environment_.database, ref));
  std::shared_ptr<ServedModel> model;
  for (const ModelCache::Entry& entry : cache_.Entries(ref.name)) {
    if (entry.id == resolved.id()) model = entry.model;
  }
  // Whichever request lets go of a model last should not pay for freeing it.
  const auto free_later = [&pool = environment_.background](ServedModel* unused) {
    pool.Post([unused] { delete unused; });
  };
  const std::string context = "model " + Quoted(ref.ToString());
  if (model == nullptr && resolved.version) {
    auto trained = ReadVersion(*resolved.version);
    RETURN_IF_ERROR(WithContext(context, trained.status()));
    auto version = std::make_unique<ServedModel>(ModelState{ref.name, resolved.version->number},
                                                 *std::move(trained));
    model.reset(version.release(), free_later);
  } else if (model == nullptr) {
    auto live = LiveModel::Load(environment_, resolved.model);
    RETURN_IF_ERROR(WithContext(context, live.status()));
    model.reset(live->release(), free_later);
  }
  cache_.Add(ref, resolved.id(), model);
  return model;
}

absl::StatusOr<TrainedModel> ModelStore::ReadVersion(const VersionRecord& version) const {
  ASSIGN_OR_RETURN(const std::string bytes, ReadBlob(environment_.database, version.blob));
  return DecodeModel(bytes, environment_.catalog);
}

std::vector<std::shared_ptr<ServedModel>> ModelStore::Loaded() const {
  std::vector<std::shared_ptr<ServedModel>> models;
  std::set<int64_t> seen;
  for (const ModelCache::Entry& entry : cache_.Entries()) {
    if (seen.insert(entry.id).second) models.push_back(entry.model);
  }
  return models;
}

absl::StatusOr<std::shared_ptr<LiveModel>> ModelStore::OpenLive(const std::string& name,
                                                                HeadMaker make) {
  const NameLock lock(*this, name);
  const absl::StatusOr<Resolved> existing = Resolve(environment_.database, {name});
  if (!existing.ok() && !absl::IsNotFound(existing.status())) return existing.status();
  if (!existing.ok() || existing->version) {
    std::optional<TrainedModel> trained;
    if (existing.ok()) {
      ASSIGN_OR_RETURN(trained, ReadVersion(*existing->version));
    }
    RETURN_IF_ERROR(make(trained));
    LEARND_CHECK(trained && trained->model->online() != nullptr);
    const HeadRecord head{.base_version = existing.ok() ? existing->version->number : 0,
                          .learner = trained->recipe.learner,
                          .task = trained->model->signature().task->name};
    ASSIGN_OR_RETURN(const auto blob, BlobWriter::Of(environment_.database, Encode(*trained)));
    RETURN_IF_ERROR(Change(name, [&](Sql& sql) -> absl::Status {
      ASSIGN_OR_RETURN(const ModelRecord model, FindOrAddModel(sql, name));
      return AddSnapshot(sql, AddHead(sql, model, head), {model.position, blob->Keep(sql)}, 0);
    }));
  }
  ASSIGN_OR_RETURN(const std::shared_ptr<ServedModel> live, LoadLocked({name}));
  return std::static_pointer_cast<LiveModel>(live);
}

absl::StatusOr<uint32_t> ModelStore::Add(const NewVersion& version) {
  const NameLock lock(*this, version.name);
  const absl::StatusOr<Resolved> existing = Resolve(environment_.database, {version.name});
  if (!existing.ok() && !absl::IsNotFound(existing.status())) return existing.status();
  if (!version.replace_live || !existing.ok() || existing->version)
    return AddLocked(version, nullptr);

  ASSIGN_OR_RETURN(const std::shared_ptr<ServedModel> served, LoadLocked({version.name}));
  auto& live = static_cast<LiveModel&>(*served);
  live.SetClosed(true);
  live.Settle();
  absl::StatusOr<uint32_t> number = AddLocked(version, &live);
  live.SetClosed(number.ok());
  return number;
}

absl::StatusOr<uint32_t> ModelStore::AddLocked(const NewVersion& version, LiveModel* replaced) {
  Database& database = environment_.database;
  std::unique_ptr<BlobWriter> frozen;
  ModelState state;
  if (replaced != nullptr) {
    ASSIGN_OR_RETURN(frozen, BlobWriter::Of(database, replaced->Export(state)));
  }
  ASSIGN_OR_RETURN(const auto blob, BlobWriter::Of(database, Encode(version.trained)));
  uint32_t number = 0;
  RETURN_IF_ERROR(Change(version.name, [&](Sql& sql) -> absl::Status {
    ASSIGN_OR_RETURN(const ModelRecord model, FindOrAddModel(sql, version.name));
    if (replaced != nullptr) {
      if (model.position != state.position && replaced->Health().ok()) {
        return absl::AbortedError("its live head has updates that were not frozen; try again");
      }
      AddVersion(sql, model,
                 {0, frozen->Keep(sql), model.head->learner, model.head->task,
                  replaced->rows_learned(), "frozen"});
      RetireHead(sql, model);
    }
    number =
        AddVersion(sql, model,
                   {0, blob->Keep(sql), version.trained.recipe.learner,
                    version.trained.model->signature().task->name, version.rows, version.origin});
    return absl::OkStatus();
  }));
  return number;
}

absl::StatusOr<uint32_t> ModelStore::Alias(const ModelRef& ref, const std::string& alias) {
  const NameLock lock(*this, ref.name);
  VersionRecord version;
  RETURN_IF_ERROR(Change(ref.name, [&](Sql& sql) -> absl::Status {
    ASSIGN_OR_RETURN(const ModelRecord model, FindModel(sql, ref.name));
    ASSIGN_OR_RETURN(version, FindVersion(sql, model, ref));
    SetAlias(sql, model, alias, version.number);
    return absl::OkStatus();
  }));
  return version.number;
}

absl::Status ModelStore::Delete(const ModelRef& ref) {
  const NameLock lock(*this, ref.name);
  return Change(ref.name, [&](Sql& sql) -> absl::Status {
    ASSIGN_OR_RETURN(const ModelRecord model, FindModel(sql, ref.name));
    if (ref.bare()) {
      DeleteModel(sql, model);
      return absl::OkStatus();
    }
    ASSIGN_OR_RETURN(const VersionRecord version, FindVersion(sql, model, ref));
    if (ref.alias.empty()) return DeleteVersion(sql, model, version);
    DeleteAlias(sql, model, ref.alias);
    return absl::OkStatus();
  });
}

absl::Status ModelStore::Change(const std::string& name, const Database::Work& change) {
  std::vector<ModelRef> stale;
  const std::vector<ModelCache::Entry> entries = cache_.Entries(name);
  const absl::Status status = environment_.database.Write([&](Sql& sql) {
    RETURN_IF_ERROR(change(sql));
    for (const ModelCache::Entry& entry : entries) {
      const absl::StatusOr<Resolved> now = ResolveIn(sql, entry.ref);
      if (!now.ok() || now->id() != entry.id) stale.push_back(entry.ref);
    }
    return absl::OkStatus();
  });
  RETURN_IF_ERROR(status);
  for (const ModelRef& ref : stale) cache_.Remove(ref);
  return absl::OkStatus();
}

}  // namespace learnd
