#include "server/storage/model_records.h"

#include <algorithm>

#include "server/runtime/clock.h"
#include "server/storage/blobs.h"
#include "server/storage/splits.h"

namespace learnd {
namespace {

// Newest first, from `highest` down.
std::vector<VersionRecord> ReadVersions(Sql& sql, int64_t model, int64_t highest, int most) {
  std::vector<VersionRecord> versions;
  Rows rows = sql.Query(
      "SELECT number, blob, learner, task, row_count, origin, created, bytes "
      "FROM versions JOIN blobs ON blobs.id = blob "
      "WHERE model = $1 AND number <= $2 ORDER BY number DESC LIMIT $3",
      model, highest, most);
  while (rows.Next()) {
    versions.emplace_back(rows.Integer(0), rows.Integer(1), rows.Text(2), rows.Text(3),
                          rows.Integer(4), rows.Text(5), rows.Integer(6), rows.Integer(7));
  }
  return versions;
}

}  // namespace

std::string ModelRef::ToString() const {
  if (bare()) return name;
  return absl::StrCat(name, "@", version == 0 ? alias : absl::StrCat(version));
}

absl::StatusOr<ModelRecord> FindModel(Sql& sql, const std::string& name) {
  Rows row = sql.Query(
      "SELECT models.id, position, heads.id, base_version, learner, task, first_position, guard, "
      "guarded_from, stand_in "
      "FROM models LEFT JOIN heads ON heads.model = models.id WHERE name = $1",
      name);
  if (!row.Next()) {
    return absl::NotFoundError(absl::StrCat("there is no model ", Quoted(name),
                                            "; `learnctl model list` shows the names"));
  }
  ModelRecord model(row.Integer(0), name, row.Integer(1));
  if (row.Integer(2) != 0) {
    model.head =
        HeadRecord(row.Integer(2), row.Integer(3), row.Text(4), row.Text(5), row.Integer(6),
                   GuardRecord(row.Real(7), row.Integer(8), row.Integer(9)));
  }
  return model;
}

absl::StatusOr<ModelRecord> FindOrAddModel(Sql& sql, const std::string& name) {
  sql.Run("INSERT INTO models (name) VALUES ($1) ON CONFLICT DO NOTHING", name);
  return FindModel(sql, name);
}

std::vector<ModelSummary> ListModels(Sql& sql, const std::string& after, int most) {
  std::vector<ModelSummary> summaries;
  Rows rows = sql.Query(
      "SELECT name, (SELECT count(*) FROM versions WHERE model = id) FROM models "
      "WHERE name > $1 ORDER BY name LIMIT $2",
      after, most);
  while (rows.Next()) {
    ModelSummary& summary = summaries.emplace_back();
    summary.model = FindModel(sql, rows.Text(0)).value_or(ModelRecord());
    summary.version_count = rows.Integer(1);
    summary.latest = FindVersion(sql, summary.model, {}).value_or(VersionRecord());
  }
  return summaries;
}

int64_t CountModels(Sql& sql) { return sql.Integer("SELECT count(*) FROM models").value_or(0); }

void DeleteModel(Sql& sql, const ModelRecord& model) {
  RetireHead(sql, model);
  for (Rows rows = sql.Query("SELECT blob FROM versions WHERE model = $1", model.id);
       rows.Next();) {
    DiscardBlob(sql, rows.Integer(0));
  }
  sql.Run("DELETE FROM models WHERE id = $1", model.id);
}

absl::StatusOr<VersionRecord> FindVersion(Sql& sql, const ModelRecord& model, const ModelRef& ref) {
  const auto absent = [&](const auto&... what) {
    return absl::NotFoundError(absl::StrCat("model ", Quoted(model.name), " has no ", what...));
  };
  std::optional<int64_t> number = ref.bare() ? UINT32_MAX : ref.version;
  if (!ref.alias.empty()) {
    number = sql.Integer("SELECT version FROM aliases WHERE model = $1 AND name = $2", model.id,
                         ref.alias);
    if (!number) return absent("alias ", Quoted(ref.alias));
  }
  const std::vector<VersionRecord> found = ReadVersions(sql, model.id, *number, 1);
  if (ref.bare() && found.empty()) return absent("version, only a live head");
  if (!ref.bare() && (found.empty() || found[0].number != number))
    return absent("version ", *number);
  return found[0];
}

std::vector<VersionRecord> ListVersions(Sql& sql, const ModelRecord& model, int most) {
  std::vector<VersionRecord> versions = ReadVersions(sql, model.id, UINT32_MAX, most);
  std::ranges::reverse(versions);
  return versions;
}

uint32_t AddVersion(Sql& sql, const ModelRecord& model, const VersionRecord& version,
                    absl::string_view lineage) {
  const int64_t number = sql.Integer(
                                "UPDATE models SET last_version = last_version + 1 WHERE id = $1 "
                                "RETURNING last_version",
                                model.id)
                             .value_or(0);
  sql.Run("INSERT INTO versions VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9)", model.id, number,
          version.blob, version.learner, version.task, version.rows, version.origin, UnixMicros(),
          Binary{lineage});
  return number;
}

std::string FindLineage(Sql& sql, const ModelRecord& model, uint32_t version) {
  Rows row =
      sql.Query("SELECT lineage FROM versions WHERE model = $1 AND number = $2", model.id, version);
  return row.Next() ? row.Text(0) : "";
}

absl::Status DeleteVersion(Sql& sql, const ModelRecord& model, const VersionRecord& version) {
  for (const auto& [alias, number] : ListAliases(sql, model)) {
    if (number != version.number) continue;
    return absl::FailedPreconditionError(
        absl::StrCat("the alias ", Quoted(alias), " points at version ", number, " of model ",
                     Quoted(model.name), "; move or delete the alias first"));
  }
  for (const SplitRecord& split : ListSplits(sql, model.id)) {
    if (split.candidate != version.number) continue;
    return absl::FailedPreconditionError(
        absl::StrCat("it has a share of the traffic of alias ", Quoted(split.alias),
                     "; end that with `learnctl model split --off` first"));
  }
  if (model.head && model.head->guard.stand_in == version.number) {
    return absl::FailedPreconditionError(
        "the guard is serving it for the live head; roll back, or release the guard, first");
  }
  DiscardBlob(sql, version.blob);
  sql.Run("DELETE FROM versions WHERE model = $1 AND number = $2", model.id, version.number);
  if (!model.head && ListVersions(sql, model, 1).empty()) DeleteModel(sql, model);
  return absl::OkStatus();
}

std::map<std::string, uint32_t> ListAliases(Sql& sql, const ModelRecord& model) {
  std::map<std::string, uint32_t> aliases;
  Rows rows = sql.Query("SELECT name, version FROM aliases WHERE model = $1", model.id);
  while (rows.Next()) aliases[rows.Text(0)] = rows.Integer(1);
  return aliases;
}

void SetAlias(Sql& sql, const ModelRecord& model, const std::string& alias, uint32_t version) {
  DeleteSplit(sql, model.id, alias);
  sql.Run(
      "INSERT INTO aliases VALUES ($1, $2, $3) ON CONFLICT (model, name) DO UPDATE SET version = "
      "$3",
      model.id, alias, version);
}

void DeleteAlias(Sql& sql, const ModelRecord& model, const std::string& alias) {
  DeleteSplit(sql, model.id, alias);
  sql.Run("DELETE FROM aliases WHERE model = $1 AND name = $2", model.id, alias);
}

int64_t AddHead(Sql& sql, const ModelRecord& model, const HeadRecord& head) {
  return sql
      .Integer(
          "INSERT INTO heads (model, base_version, learner, task, first_position) "
          "VALUES ($1, $2, $3, $4, $5) RETURNING id",
          model.id, head.base_version, head.learner, head.task, model.position)
      .value_or(0);
}

void SetGuard(Sql& sql, int64_t head, const GuardRecord& guard) {
  sql.Run("UPDATE heads SET guard = $2, guarded_from = $3, stand_in = $4 WHERE id = $1", head,
          guard.factor, guard.from, guard.stand_in);
}

void RetireHead(Sql& sql, const ModelRecord& model) {
  sql.Run("UPDATE heads SET model = NULL WHERE model = $1", model.id);
}

void CloseHead(Sql& sql, int64_t head, int64_t server) {
  sql.Run("UPDATE heads SET closed_by = $2 WHERE id = $1", head, server);
}

void ReopenHead(Sql& sql, int64_t head, int64_t server) {
  sql.Run("UPDATE heads SET closed_by = NULL WHERE id = $1 AND closed_by = $2", head, server);
}

// Such writes have the whole store to themselves, so revisions commit in order and with no gaps.
void AnnounceChange(Sql& sql, const std::string& name) {
  constexpr int kChangesKept = 1000;
  const int64_t revision = sql.Integer("SELECT max(revision) FROM changes").value_or(0) + 1;
  sql.Run("INSERT INTO changes VALUES ($1, $2)", revision, name);
  sql.Run("DELETE FROM changes WHERE revision = $1", revision - kChangesKept);
}

CatalogueChanges ChangesSince(Sql& sql, int64_t revision) {
  CatalogueChanges changes{revision};
  Rows rows = sql.Query("SELECT revision, model FROM changes WHERE revision > $1 ORDER BY revision",
                        revision);
  while (rows.Next()) {
    changes.complete &= rows.Integer(0) == changes.revision + 1;
    changes.revision = rows.Integer(0);
    changes.names.push_back(rows.Text(1));
  }
  return changes;
}

}  // namespace learnd
