#pragma once

#include <cstddef>

#include "absl/functional/function_ref.h"

namespace learnd {

// Calls body(i) for each i below `count`, on the threads of the enclosing WithThreadBudget, or on
// all cores outside one. Calls may nest. For results that do not depend on the thread count, cut
// the work by the data's shape alone and combine the pieces in index order.
void ParallelFor(size_t count, absl::FunctionRef<void(size_t)> body);

// How many threads ParallelFor has here. Only for cutting up work whose result cannot depend on it.
size_t ThreadCount();

// Runs `work` on the calling thread, with at most `threads` threads in its ParallelFor calls.
void WithThreadBudget(int threads, absl::FunctionRef<void()> work);

}  // namespace learnd
