#pragma once

#include <string>
#include <vector>

#include "server/storage/sql.h"

namespace learnd {

// Starts the name of an upload that serves one call. It sorts after every name that users choose.
inline constexpr char kTemporaryPrefix[] = "~";
// How long one waits for its use.
inline constexpr int64_t kTemporaryMicros = 3'600'000'000;

struct DatasetRecord {
  std::string name;
  int64_t blob = 0;  // Each chunk is a table.
  uint64_t rows = 0;
  uint32_t columns = 0;
  std::string column_use;
  int64_t created = 0;
  uint64_t bytes = 0;
};

// Replaces a data set of the same name. Sets the time itself.
void PutDataset(Sql& sql, const DatasetRecord& dataset);
absl::StatusOr<DatasetRecord> FindDataset(Sql& sql, const std::string& name);
// These two leave out temporary uploads.
std::vector<DatasetRecord> ListDatasets(Sql& sql, const std::string& after, int most);
int64_t CountDatasets(Sql& sql);
absl::Status DeleteDataset(Sql& sql, const std::string& name);

// Takes a temporary upload out of the list, keeping its blob readable until it is discarded or
// `server` is gone.
absl::StatusOr<DatasetRecord> ClaimDataset(Sql& sql, const std::string& name, int64_t server);
// Deletes one temporary upload that nobody claimed in an hour. False if there was none.
bool SweepDatasets(Sql& sql);

}  // namespace learnd
