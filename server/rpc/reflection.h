#pragma once

#include "server/rpc/method_table.h"

namespace learnd {

// Serves gRPC's reflection protocol. gRPC's own service would answer callers with no token.
void AddReflection(MethodTable& table);

}  // namespace learnd
