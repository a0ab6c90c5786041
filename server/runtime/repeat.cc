#include "server/runtime/repeat.h"

#include <chrono>
#include <condition_variable>

namespace learnd {

std::jthread Repeat(double seconds, std::function<double()> step) {
  return std::jthread([seconds, step = std::move(step)](const std::stop_token& stop) {
    std::mutex mutex;
    std::condition_variable_any timer;
    for (double pause = seconds;; pause = step()) {
      std::unique_lock lock(mutex);
      timer.wait_for(lock, stop, std::chrono::duration<double>(pause), [] { return false; });
      if (stop.stop_requested()) return;
    }
  });
}

}  // namespace learnd
