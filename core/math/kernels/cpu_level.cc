#include "core/math/kernels/cpu_level.h"

namespace learnd::kernels {

const char* CpuLevel() {
#if defined(__AVX512F__)
  return "x86-64-v4";
#elif defined(__AVX2__)
  return "x86-64-v3";
#else
  return "baseline";
#endif
}

}  // namespace learnd::kernels
