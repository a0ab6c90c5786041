// Linked into every gRPC program under the thread sanitizer, which cannot see inside Debian's gRPC.
// These wrappers tell it that starting an operation comes before its completion, and about the
// mutexes by which gRPC hands work between its threads.

#include <dlfcn.h>
#include <grpc/grpc.h>
#include <grpc/support/sync.h>

#include "absl/synchronization/mutex.h"

extern "C" {
// Weak, so that this file also builds, and is linted, without the sanitizer.
[[gnu::weak]] void __tsan_acquire(void* address);
[[gnu::weak]] void __tsan_release(void* address);
}

#define REAL(function)                                     \
  [] {                                                     \
    static void* const real = dlsym(RTLD_NEXT, #function); \
    return reinterpret_cast<decltype(&(function))>(real);  \
  }()

namespace {

char operations;

// The function that the caller's own symbol hides.
using MutexMethod = void (*)(absl::Mutex*);
[[gnu::noinline]] MutexMethod HiddenByCaller() {
  Dl_info caller;
  dladdr(__builtin_return_address(0), &caller);
  return reinterpret_cast<MutexMethod>(dlsym(RTLD_NEXT, caller.dli_sname));
}

}  // namespace

grpc_call_error grpc_call_start_batch(grpc_call* call, const grpc_op* ops, size_t nops, void* tag,
                                      void* reserved) {
  __tsan_release(&operations);
  return REAL(grpc_call_start_batch)(call, ops, nops, tag, reserved);
}

grpc_event grpc_completion_queue_next(grpc_completion_queue* cq, gpr_timespec deadline,
                                      void* reserved) {
  __tsan_release(&operations);
  const grpc_event event = REAL(grpc_completion_queue_next)(cq, deadline, reserved);
  __tsan_acquire(&operations);
  return event;
}

void gpr_mu_lock(gpr_mu* mu) {
  REAL(gpr_mu_lock)(mu);
  __tsan_acquire(mu);
}

void gpr_mu_unlock(gpr_mu* mu) {
  __tsan_release(mu);
  REAL(gpr_mu_unlock)(mu);
}

int gpr_cv_wait(gpr_cv* cv, gpr_mu* mu, gpr_timespec abs_deadline) {
  __tsan_release(mu);
  const int timed_out = REAL(gpr_cv_wait)(cv, mu, abs_deadline);
  __tsan_acquire(mu);
  return timed_out;
}

void absl::Mutex::Lock() {
  static const MutexMethod real = HiddenByCaller();
  real(this);
  __tsan_acquire(this);
}

void absl::Mutex::Unlock() {
  static const MutexMethod real = HiddenByCaller();
  __tsan_release(this);
  real(this);
}
