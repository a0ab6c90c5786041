#include "core/math/parallel.h"

#include <tbb/parallel_for.h>
#include <tbb/task_arena.h>

#ifdef LEARND_THREAD_SANITIZER
#include <sanitizer/tsan_interface.h>
#endif

namespace learnd {
namespace {

// The thread sanitizer cannot see inside the TBB library, so it is told of a loop's start and end.
#ifdef LEARND_THREAD_SANITIZER
void Announce(char& event) { __tsan_release(&event); }
void Observe(char& event) { __tsan_acquire(&event); }
#else
void Announce(char& /*event*/) {}
void Observe(char& /*event*/) {}
#endif

}  // namespace

void ParallelFor(size_t count, absl::FunctionRef<void(size_t)> body) {
  if (count <= 1) {
    if (count == 1) body(0);
    return;
  }
  char start = 0;
  char end = 0;
  Announce(start);
  tbb::parallel_for(size_t{0}, count, [&](size_t i) {
    Observe(start);
    body(i);
    Announce(end);
  });
  Observe(end);
}

size_t ThreadCount() { return tbb::this_task_arena::max_concurrency(); }

void WithThreadBudget(int threads, absl::FunctionRef<void()> work) {
  tbb::task_arena(threads).execute(work);
}

}  // namespace learnd
