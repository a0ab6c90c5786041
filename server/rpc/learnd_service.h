#pragma once

#include "server/rpc/method_table.h"

namespace learnd {

// The RPCs of learnd.v1.Learnd, each with the right that it needs.
void AddLearndService(MethodTable& table);

}  // namespace learnd
