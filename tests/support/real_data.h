#pragma once

#include <gtest/gtest.h>

#include <cstdlib>
#include <string>

// Skips the test unless LEARND_TEST_DATA names the folder of real data sets.
#define REQUIRE_REAL_DATA() \
  if (std::getenv("LEARND_TEST_DATA") == nullptr) GTEST_SKIP() << "LEARND_TEST_DATA is not set"

namespace learnd {

inline std::string RealData(const std::string& relative_path) {
  return std::getenv("LEARND_TEST_DATA") + ("/" + relative_path);
}

}  // namespace learnd
