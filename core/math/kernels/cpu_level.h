#pragma once

#include "core/math/kernels/export.h"

namespace learnd::kernels {

// The CPU level of the copy of the kernels that the loader chose, such as "x86-64-v3".
LEARND_KERNEL const char* CpuLevel();

}  // namespace learnd::kernels
