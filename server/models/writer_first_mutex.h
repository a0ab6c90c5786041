#pragma once

#include <pthread.h>

#include <atomic>
#include <cstdint>
#include <thread>

namespace learnd {

// A reader-writer lock under which neither side starves: a waiting writer holds off new readers,
// and a writer that comes straight back first lets in the readers that it kept waiting.
// std::shared_mutex prefers readers. Not recursive.
class WriterFirstMutex {
 public:
  WriterFirstMutex() = default;
  WriterFirstMutex(const WriterFirstMutex&) = delete;
  ~WriterFirstMutex() { pthread_rwlock_destroy(&lock_); }

  void lock() {
    const uint64_t arrived = arrived_.load();
    while (admitted_.load() < arrived) std::this_thread::yield();
    pthread_rwlock_wrlock(&lock_);
  }
  void unlock() { pthread_rwlock_unlock(&lock_); }

  void lock_shared() {
    if (pthread_rwlock_tryrdlock(&lock_) == 0) return;
    ++arrived_;
    pthread_rwlock_rdlock(&lock_);
    ++admitted_;
  }
  void unlock_shared() { unlock(); }

 private:
  pthread_rwlock_t lock_ = PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP;
  // Counts of the readers that had to wait.
  std::atomic<uint64_t> arrived_ = 0;
  std::atomic<uint64_t> admitted_ = 0;
};

}  // namespace learnd
