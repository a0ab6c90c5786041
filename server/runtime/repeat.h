#pragma once

#include <functional>
#include <thread>

namespace learnd {

// Sleeps. False, and sooner, if a stop is requested.
bool Pause(double seconds, const std::stop_token& stop);

// A thread that calls `step` after `seconds`, and again after as many seconds as it returns, until
// the thread is destroyed.
std::jthread Repeat(double seconds, std::function<double()> step);

}  // namespace learnd
