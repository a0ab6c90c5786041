#pragma once

#include "server/storage/sql.h"

namespace learnd {

// Entry i takes a store from format i to i + 1. An entry never changes once it is released.
std::span<const char* const> Migrations();

// The format of a store that has been set up.
size_t StoredFormat(Sql& sql);
// Refuses a format from a later build.
absl::Status CheckFormat(size_t format, size_t latest);

// Applies those of `migrations` that the store lacks, in a write to the whole store.
absl::Status MigrateSchema(Sql& sql, std::span<const char* const> migrations);

}  // namespace learnd
