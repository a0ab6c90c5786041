#pragma once

#include <functional>
#include <thread>

namespace learnd {

// A thread that calls `step` after `seconds`, and again after as many seconds as it returns, until
// the thread is destroyed.
std::jthread Repeat(double seconds, std::function<double()> step);

}  // namespace learnd
