#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "server/storage/sql.h"

// The catalogue of model names, with their versions, aliases and live heads.

namespace learnd {

// "name", "name@3" or "name@alias".
struct ModelRef {
  std::string name;
  uint32_t version = 0;
  std::string alias;

  bool bare() const { return version == 0 && alias.empty(); }
  std::string ToString() const;
};

struct GuardRecord {
  double factor = 0;      // By which the loss must rise for it to act; 0 if there is no guard.
  uint64_t from = 0;      // The position before which it ignores what happened.
  uint32_t stand_in = 0;  // Once it has acted, the version that answers for the head.

  bool operator==(const GuardRecord&) const = default;
};

struct HeadRecord {
  int64_t id = 0;
  uint32_t base_version = 0;
  std::string learner;
  std::string task;
  uint64_t first_position = 0;
  GuardRecord guard;
};

struct ModelRecord {
  int64_t id = 0;
  std::string name;
  uint64_t position = 0;
  std::optional<HeadRecord> head;
};

struct VersionRecord {
  uint32_t number = 0;
  int64_t blob = 0;
  std::string learner;
  std::string task;
  uint64_t rows = 0;
  std::string origin;
  int64_t created = 0;
  uint64_t bytes = 0;
};

struct ModelSummary {
  ModelRecord model;
  uint32_t version_count = 0;
  VersionRecord latest;  // Number 0 if there is none.
};

// NOT_FOUND if there is none.
absl::StatusOr<ModelRecord> FindModel(Sql& sql, const std::string& name);
absl::StatusOr<ModelRecord> FindOrAddModel(Sql& sql, const std::string& name);
std::vector<ModelSummary> ListModels(Sql& sql, const std::string& after, int most);
int64_t CountModels(Sql& sql);
// Removes the versions, aliases, head and producers too.
void DeleteModel(Sql& sql, const ModelRecord& model);

// The version that `ref` names; for a bare name, the latest.
absl::StatusOr<VersionRecord> FindVersion(Sql& sql, const ModelRecord& model, const ModelRef& ref);
// The latest `most`, oldest first.
std::vector<VersionRecord> ListVersions(Sql& sql, const ModelRecord& model, int most);
// Sets the number and the time itself, and returns the number. Numbers are never reused.
uint32_t AddVersion(Sql& sql, const ModelRecord& model, const VersionRecord& version,
                    absl::string_view lineage);
std::string FindLineage(Sql& sql, const ModelRecord& model, uint32_t version);
// Refuses a version that is in service. The last thing under a name takes the name with it.
absl::Status DeleteVersion(Sql& sql, const ModelRecord& model, const VersionRecord& version);

std::map<std::string, uint32_t> ListAliases(Sql& sql, const ModelRecord& model);
// These two end any split of the alias's traffic.
void SetAlias(Sql& sql, const ModelRecord& model, const std::string& alias, uint32_t version);
void DeleteAlias(Sql& sql, const ModelRecord& model, const std::string& alias);

// Returns the head's id. The model must have no head.
int64_t AddHead(Sql& sql, const ModelRecord& model, const HeadRecord& head);
void SetGuard(Sql& sql, int64_t head, const GuardRecord& guard);
// Leaves the head's log and snapshots for SweepLog. The model keeps its position and producers.
void RetireHead(Sql& sql, const ModelRecord& model);
// A closed head takes no updates, until it is reopened or `server` is gone.
void CloseHead(Sql& sql, int64_t head, int64_t server);
void ReopenHead(Sql& sql, int64_t head, int64_t server);

// Tells other servers that references to `name` may mean something else now.
void AnnounceChange(Sql& sql, const std::string& name);

struct CatalogueChanges {
  int64_t revision = 0;  // To ask with next time.
  std::vector<std::string> names;
  bool complete = true;  // False if some were too old to be remembered.
};
CatalogueChanges ChangesSince(Sql& sql, int64_t revision);

}  // namespace learnd
