#pragma once

#include "server/storage/sql.h"

namespace learnd {

// Brings the tables up to this build's version. A store from a later build is refused.
absl::Status MigrateSchema(Sql& sql);

}  // namespace learnd
