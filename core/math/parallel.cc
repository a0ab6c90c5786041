#include "core/math/parallel.h"

#include <tbb/parallel_for.h>
#include <tbb/task_arena.h>

namespace learnd {

void ParallelFor(size_t count, absl::FunctionRef<void(size_t)> body) {
  if (count <= 1) {
    if (count == 1) body(0);
    return;
  }
  tbb::parallel_for(size_t{0}, count, body);
}

void WithThreadBudget(int threads, absl::FunctionRef<void()> work) {
  tbb::task_arena(threads).execute(work);
}

}  // namespace learnd
