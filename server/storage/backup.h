#pragma once

#include "server/storage/engines.h"

// A backup is an SQLite file with the store's tables and a digest of their rows, whichever engine
// it came from.

namespace learnd {

struct BackupSummary {
  int64_t models = 0;
  int64_t datasets = 0;
};

// Writes the store as it stood at one moment to the new file `path`, while servers go on using it.
// The file appears only once it is whole and on disk.
absl::StatusOr<BackupSummary> BackUp(const StoreLocation& store, const std::string& path);

// Fills a store that has no models or data sets, and that no server is using. If it fails, the
// store is unchanged.
absl::StatusOr<BackupSummary> Restore(const StoreLocation& store, const std::string& path);

}  // namespace learnd
