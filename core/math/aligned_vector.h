#pragma once

#include <cstddef>
#include <new>
#include <vector>

namespace learnd {

template <class T>
struct CacheLineAllocator {
  using value_type = T;
  static constexpr std::align_val_t kAlignment{64};

  T* allocate(size_t count) { return static_cast<T*>(operator new(count * sizeof(T), kAlignment)); }
  void deallocate(T* values, size_t /*count*/) { operator delete(values, kAlignment); }
  bool operator==(const CacheLineAllocator&) const = default;
};

// For the arrays of kernels: a vector load that straddles two cache lines runs at half speed, and
// such a store cannot be forwarded to the next load.
template <class T>
using AlignedVector = std::vector<T, CacheLineAllocator<T>>;

}  // namespace learnd
