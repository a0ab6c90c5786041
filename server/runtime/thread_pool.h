#pragma once

#include <atomic>
#include <condition_variable>
#include <deque>
#include <functional>
#include <mutex>
#include <thread>
#include <vector>

namespace learnd {

// Runs tasks in order of arrival on threads that it starts as they are needed. Thread-safe.
class ThreadPool {
 public:
  static constexpr size_t kMostWaiting = 2000;

  explicit ThreadPool(size_t max_threads, size_t max_bytes = SIZE_MAX)
      : max_threads_(max_threads), max_bytes_(max_bytes) {}
  ~ThreadPool() { Stop(); }

  // After Stop, the task runs on the calling thread.
  void Post(std::function<void()> task);
  // The same for a task that holds `bytes` until it has run. False, and nothing is posted, if too
  // many tasks are waiting, or if others hold bytes and all together would pass the limit.
  bool TryPost(std::function<void()> task, size_t bytes);
  // Whether TryPost would refuse even a task that holds nothing.
  bool overloaded();
  // Returns once every posted task has run.
  void Stop();

 private:
  void Work();

  const size_t max_threads_;
  const size_t max_bytes_;
  std::atomic<size_t> held_bytes_ = 0;
  std::mutex mutex_;
  std::condition_variable wake_;
  std::deque<std::function<void()>> tasks_;
  std::vector<std::thread> threads_;
  size_t idle_ = 0;
  bool stopping_ = false;
};

}  // namespace learnd
