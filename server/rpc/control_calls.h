#pragma once

#include "server/rpc/method_table.h"

namespace learnd {

// The calls of learnd.v1 that undo, guard and promote.
void AddControlCalls(MethodTable& table);

}  // namespace learnd
