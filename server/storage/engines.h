#pragma once

#include <filesystem>

#include "server/storage/sql.h"

// The two kinds of store: an SQLite file for one server, and a PostgreSQL database for several.

namespace learnd {

struct StoreLocation {
  std::filesystem::path folder;
  std::string url;  // If set, the store is there and not in `folder`. It may hold a password.

  bool shared() const { return !url.empty(); }
};

enum class StoreRole : uint8_t {
  kReader,
  kServer,    // A server's connection for writing. Makes the store's place if need be.
  kSoleUser,  // The same, but refused while a server uses the store, and keeps servers out.
};

// UNAVAILABLE if trying again may help. No error holds the password.
absl::StatusOr<std::unique_ptr<Sql>> ConnectSqlite(const std::filesystem::path& folder,
                                                   StoreRole role);
absl::StatusOr<std::unique_ptr<Sql>> ConnectPostgres(const std::string& url, StoreRole role);
inline absl::StatusOr<std::unique_ptr<Sql>> Connect(const StoreLocation& store, StoreRole role) {
  return store.shared() ? ConnectPostgres(store.url, role) : ConnectSqlite(store.folder, role);
}

// An SQLite database that is one plain file, or with ":memory:", none.
absl::StatusOr<std::unique_ptr<Sql>> OpenSqliteFile(const std::string& path, bool writable);

// The host, port and database of `url`, for messages.
std::string DescribePostgres(const std::string& url);
inline std::string Describe(const StoreLocation& store) {
  return store.shared() ? DescribePostgres(store.url) : store.folder.string();
}

}  // namespace learnd
