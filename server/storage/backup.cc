#include "server/storage/backup.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <ranges>
#include <vector>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/str_join.h"
#include "server/storage/blobs.h"
#include "server/storage/dataset_records.h"
#include "server/storage/model_records.h"
#include "server/storage/schema.h"

namespace learnd {
namespace {

struct StoredTable {
  std::string name;
  std::vector<std::string> columns;
  std::vector<std::string> types;
};

// Read from an empty store, so a new table is backed up with no change here, and no name in a
// statement comes from a file. Each table refers only to earlier ones.
absl::StatusOr<std::vector<StoredTable>> TablesOf(size_t format) {
  ASSIGN_OR_RETURN(const auto empty, OpenSqliteFile(":memory:", true));
  RETURN_IF_ERROR(MigrateSchema(*empty, Migrations().first(format)));
  std::vector<StoredTable> tables;
  Rows rows = empty->Query(
      "SELECT t.name, c.name, c.type FROM sqlite_schema AS t, pragma_table_info(t.name) AS c "
      "WHERE t.type = 'table' AND t.name NOT IN ('format', 'servers', 'sqlite_sequence') "
      "ORDER BY t.rowid, c.cid");
  while (rows.Next()) {
    if (tables.empty() || tables.back().name != rows.Bytes(0)) tables.push_back({rows.Text(0)});
    tables.back().columns.push_back(rows.Text(1));
    tables.back().types.push_back(rows.Text(2));
  }
  RETURN_IF_ERROR(empty->TakeStatus());
  return tables;
}

// Gives the cell, and its checksum.
std::pair<SqlValue, int64_t> ReadCell(const Cursor& row, int column, const std::string& type) {
  if (row.IsNull(column)) return {std::monostate(), -1};
  if (type == "INTEGER") return {row.Integer(column), row.Integer(column)};
  if (type == "REAL") {
    // SQLite keeps neither NaN nor the sign of zero.
    const double value = std::isnan(row.Real(column)) ? 0 : row.Real(column) + 0.0;
    return {value, std::bit_cast<int64_t>(value)};
  }
  const absl::string_view bytes = row.Bytes(column);
  return {type == "TEXT" ? SqlValue(bytes) : Binary{bytes}, Checksum(bytes)};
}

// Returns a digest of the rows that does not depend on their order.
uint64_t CopyTable(const StoredTable& table, Sql& from, Sql& to) {
  const int width = static_cast<int>(table.columns.size());
  const std::string columns = absl::StrJoin(table.columns, ", ");
  std::string insert = absl::StrCat("INSERT INTO ", table.name, " (", columns, ") VALUES (");
  for (int i = 1; i <= width; ++i) absl::StrAppend(&insert, "$", i, i < width ? ", " : ")");

  uint64_t digest = 0;
  std::vector<SqlValue> cells(width);
  std::vector<int64_t> checksums(width);
  from.Scan(absl::StrCat("SELECT ", columns, " FROM ", table.name), [&](const Cursor& row) {
    for (int i = 0; i < width; ++i)
      std::tie(cells[i], checksums[i]) = ReadCell(row, i, table.types[i]);
    digest += Checksum({reinterpret_cast<const char*>(checksums.data()), width * sizeof(int64_t)});
    to.RunWith(insert, cells);
    return to.ok();
  });
  if (table.columns[0] == "id") to.SkipUsedIds(table.name);
  return digest;
}

// Replaces the rows of `to`, which is then in `format`, and returns their digest.
absl::StatusOr<int64_t> CopyStore(size_t format, Sql& from, Sql& to) {
  ASSIGN_OR_RETURN(const std::vector<StoredTable> tables, TablesOf(format));
  for (const StoredTable& table : tables | std::views::reverse) to.Run("DELETE FROM " + table.name);
  uint64_t digest = 0;
  for (const StoredTable& table : tables) {
    digest += CopyTable(table, from, to);
    RETURN_IF_ERROR(WithContext("reading", from.TakeStatus()));
    RETURN_IF_ERROR(WithContext("writing", to.TakeStatus()));
  }
  return static_cast<int64_t>(digest);
}

absl::Status BeginAtFormat(Sql& sql, size_t format) {
  const WriteScope scope = WriteScope::WholeStore();
  sql.BeginWrite({&scope, 1});
  RETURN_IF_ERROR(MigrateSchema(sql, Migrations().first(format)));
  return sql.TakeStatus();
}

absl::StatusOr<BackupSummary> Commit(Sql& sql) {
  const BackupSummary summary{CountModels(sql), CountDatasets(sql)};
  sql.Run("COMMIT");
  RETURN_IF_ERROR(sql.TakeStatus());
  return summary;
}

absl::Status FileError(const std::string& path) {
  return absl::FailedPreconditionError(
      absl::StrCat("cannot write ", Quoted(path), ": ", std::strerror(errno)));
}

absl::Status Publish(const std::string& partial, const std::string& path) {
  if (rename(partial.c_str(), path.c_str()) != 0) return FileError(path);
  const int folder =
      open(std::filesystem::absolute(path).parent_path().c_str(), O_RDONLY | O_CLOEXEC);
  const absl::Cleanup close_folder = [&] { close(folder); };
  return fsync(folder) == 0 ? absl::OkStatus() : FileError(path);
}

}  // namespace

absl::StatusOr<BackupSummary> BackUp(const StoreLocation& store, const std::string& path) {
  if (std::error_code error; std::filesystem::exists(path, error))
    return absl::AlreadyExistsError(Quoted(path) + " exists; give the backup a new name");
  const std::string context = "cannot read a store at " + Describe(store);
  const auto source = Connect(store, StoreRole::kReader);
  RETURN_IF_ERROR(WithContext(context, source.status()));
  Sql& from = **source;
  from.BeginRead();
  const size_t format = StoredFormat(from);
  RETURN_IF_ERROR(WithContext(context, from.TakeStatus()));
  RETURN_IF_ERROR(CheckFormat(format, Migrations().size()));

  std::string partial = std::filesystem::absolute(path).string() + ".partial-XXXXXX";
  const int made = mkstemp(partial.data());
  if (made < 0) return FileError(path);
  close(made);
  const absl::Cleanup remove_partial = [&] { unlink(partial.c_str()); };
  ASSIGN_OR_RETURN(const auto to, OpenSqliteFile(partial, true));
  RETURN_IF_ERROR(BeginAtFormat(*to, format));
  ASSIGN_OR_RETURN(const int64_t digest, CopyStore(format, from, *to));
  to->Define("CREATE TABLE backup (digest INTEGER NOT NULL)");
  to->Run("INSERT INTO backup VALUES ($1)", digest);
  ASSIGN_OR_RETURN(const BackupSummary summary, Commit(*to));
  RETURN_IF_ERROR(Publish(partial, path));
  return summary;
}

absl::StatusOr<BackupSummary> Restore(const StoreLocation& store, const std::string& path) {
  if (access(path.c_str(), R_OK) != 0)
    return Invalid("cannot read ", Quoted(path), ": ", std::strerror(errno));
  auto damaged = Invalid(Quoted(path), " is damaged, or is not a file from `learnd backup`");
  const auto source = OpenSqliteFile(std::filesystem::absolute(path), false);
  if (!source.ok()) return damaged;
  Sql& from = **source;
  from.BeginRead();
  const size_t format = StoredFormat(from);
  const std::optional<int64_t> expected = from.Integer("SELECT digest FROM backup");
  if (!expected || format == 0) return damaged;
  RETURN_IF_ERROR(WithContext(Quoted(path), CheckFormat(format, Migrations().size())));

  ASSIGN_OR_RETURN(const auto to, Connect(store, StoreRole::kSoleUser));
  const absl::Status begun = BeginAtFormat(*to, format);
  if (absl::IsFailedPrecondition(begun) || CountModels(*to) + CountDatasets(*to) > 0) {
    return absl::FailedPreconditionError(absl::StrCat(
        "the store at ", Describe(store), " is not empty; restore into a new folder or database"));
  }
  RETURN_IF_ERROR(begun);
  const absl::StatusOr<int64_t> digest = CopyStore(format, from, *to);
  if (absl::IsDataLoss(digest.status()) || (digest.ok() && *digest != expected)) return damaged;
  RETURN_IF_ERROR(digest.status());
  RETURN_IF_ERROR(MigrateSchema(*to, Migrations()));
  return Commit(*to);
}

}  // namespace learnd
