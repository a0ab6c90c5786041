#include "server/runtime/repeat.h"

#include <chrono>
#include <condition_variable>

namespace learnd {

bool Pause(double seconds, const std::stop_token& stop) {
  std::mutex mutex;
  std::unique_lock lock(mutex);
  std::condition_variable_any().wait_for(lock, stop, std::chrono::duration<double>(seconds),
                                         [] { return false; });
  return !stop.stop_requested();
}

std::jthread Repeat(double seconds, std::function<double()> step) {
  return std::jthread([seconds, step = std::move(step)](const std::stop_token& stop) {
    for (double pause = seconds; Pause(pause, stop);) pause = step();
  });
}

}  // namespace learnd
