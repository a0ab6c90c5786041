#include "core/data/buffer.h"

#include <sys/mman.h>

#include <new>

namespace learnd {

std::shared_ptr<void> AllocateBytes(size_t size) {
  constexpr size_t kHugePage = 2 << 20;
  const bool huge = size >= 2 * kHugePage;
  const std::align_val_t alignment{huge ? kHugePage : 64};
  void* memory = ::operator new(size, alignment);
  if (huge) madvise(memory, size, MADV_HUGEPAGE);
  return {memory, [alignment](void* block) { ::operator delete(block, alignment); }};
}

}  // namespace learnd
