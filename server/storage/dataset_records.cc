#include "server/storage/dataset_records.h"

#include "server/runtime/clock.h"
#include "server/storage/blobs.h"

namespace learnd {

void PutDataset(Sql& sql, const DatasetRecord& dataset) {
  DeleteDataset(sql, dataset.name).IgnoreError();
  sql.Run("INSERT INTO datasets VALUES ($1, $2, $3, $4, $5, $6)", dataset.name, dataset.blob,
          dataset.rows, dataset.columns, Binary{dataset.column_use}, UnixMicros());
}

absl::StatusOr<DatasetRecord> FindDataset(Sql& sql, const std::string& name) {
  Rows row = sql.Query(
      "SELECT blob, row_count, column_count, column_use, created, bytes "
      "FROM datasets JOIN blobs ON blobs.id = blob WHERE name = $1",
      name);
  if (!row.Next()) {
    return absl::NotFoundError(absl::StrCat("there is no data set ", Quoted(name),
                                            "; `learnctl dataset list` shows the names"));
  }
  return DatasetRecord(name, row.Integer(0), row.Integer(1), row.Integer(2), row.Text(3),
                       row.Integer(4), row.Integer(5));
}

std::vector<DatasetRecord> ListDatasets(Sql& sql, const std::string& after, int most) {
  std::vector<DatasetRecord> datasets;
  Rows rows =
      sql.Query("SELECT name FROM datasets WHERE name > $1 AND name < $2 ORDER BY name LIMIT $3",
                after, kTemporaryPrefix, most);
  while (rows.Next()) datasets.push_back(FindDataset(sql, rows.Text(0)).value_or(DatasetRecord()));
  return datasets;
}

int64_t CountDatasets(Sql& sql) {
  return sql.Integer("SELECT count(*) FROM datasets WHERE name < $1", kTemporaryPrefix).value_or(0);
}

absl::Status DeleteDataset(Sql& sql, const std::string& name) {
  ASSIGN_OR_RETURN(const DatasetRecord dataset, FindDataset(sql, name));
  DiscardBlob(sql, dataset.blob);
  sql.Run("DELETE FROM datasets WHERE name = $1", name);
  return absl::OkStatus();
}

absl::StatusOr<DatasetRecord> ClaimDataset(Sql& sql, const std::string& name, int64_t server) {
  ASSIGN_OR_RETURN(DatasetRecord dataset, FindDataset(sql, name));
  MarkBlobTransient(sql, dataset.blob, server);
  sql.Run("DELETE FROM datasets WHERE name = $1", name);
  return dataset;
}

bool SweepDatasets(Sql& sql) {
  std::string name;
  if (Rows row = sql.Query("SELECT name FROM datasets WHERE name > $1 AND created < $2 LIMIT 1",
                           kTemporaryPrefix, UnixMicros() - kTemporaryMicros);
      row.Next()) {
    name = row.Text(0);
  }
  return !name.empty() && DeleteDataset(sql, name).ok();
}

}  // namespace learnd
