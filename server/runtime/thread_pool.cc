#include "server/runtime/thread_pool.h"

namespace learnd {

void ThreadPool::Post(std::function<void()> task) {
  std::unique_lock lock(mutex_);
  if (stopping_) {
    lock.unlock();
    return task();
  }
  tasks_.push_back(std::move(task));
  if (tasks_.size() > idle_ && threads_.size() < max_threads_) {
    threads_.emplace_back([this] { Work(); });
  }
  wake_.notify_one();
}

bool ThreadPool::TryPost(std::function<void()> task, size_t bytes) {
  const size_t held = held_bytes_.fetch_add(bytes);
  if ((bytes > 0 && held > 0 && held + bytes > max_bytes_) || overloaded()) {
    held_bytes_ -= bytes;
    return false;
  }
  Post([this, task = std::move(task), bytes] {
    task();
    held_bytes_ -= bytes;
  });
  return true;
}

bool ThreadPool::overloaded() {
  const std::lock_guard lock(mutex_);
  return tasks_.size() >= kMostWaiting;
}

void ThreadPool::Stop() {
  {
    const std::lock_guard lock(mutex_);
    stopping_ = true;
  }
  wake_.notify_all();
  for (std::thread& thread : threads_) thread.join();
  threads_.clear();
}

void ThreadPool::Work() {
  std::unique_lock lock(mutex_);
  while (true) {
    ++idle_;
    wake_.wait(lock, [this] { return stopping_ || !tasks_.empty(); });
    --idle_;
    if (tasks_.empty()) return;
    std::function<void()> task = std::move(tasks_.front());
    tasks_.pop_front();
    lock.unlock();
    task();
    task = nullptr;  // What it holds may post when freed.
    lock.lock();
  }
}

}  // namespace learnd
