#pragma once

#include <gmock/gmock.h>

#include <nlohmann/json.hpp>
#include <random>
#include <stdexcept>
#include <thread>

#include "absl/strings/str_format.h"
#include "tests/support/process.h"

namespace learnd {

// A server, a folder, and ways to run learnctl against them.
class LearnctlTest : public testing::Test {
 protected:
  using Words = std::vector<std::string>;

  static constexpr char kHeader[] = "x,z,colour,y\n";

  // Rows [begin, end) of one endless table. "y" is mostly "up" where x + z > 0.
  static std::string Rows(size_t begin, size_t end) {
    std::string text;
    for (size_t row = begin; row < end; ++row) {
      std::minstd_rand random(row * 7919 + 1);
      random.discard(3);
      const auto draw = [&] { return static_cast<double>(random() % 2001) / 1000 - 1; };
      const double x = draw();
      const double z = draw();
      absl::StrAppendFormat(&text, "%.3f,%.3f,%s,%s\n", x, z, row % 3 == 0 ? "red" : "blue",
                            x + z + 0.2 * draw() > 0 ? "up" : "down");
    }
    return text;
  }

  std::string WriteRows(const std::string& name, size_t rows) const {
    return folder_.Write(name, kHeader + Rows(0, rows));
  }

  // A run that must succeed.
  Outcome Succeed(const Words& words, const std::string& input = "") const {
    Outcome outcome = server_.Learnctl(words, input);
    if (outcome.exit_code != 0) throw std::runtime_error("learnctl failed: " + outcome.err);
    return outcome;
  }

  nlohmann::json Ask(Words words, const std::string& input = "") const {
    words.emplace_back("--json");
    return nlohmann::json::parse(Succeed(words, input).out);
  }

  // The standard error of a run that must fail.
  std::string Fail(const Words& words, const std::string& input = "") const {
    const Outcome outcome = server_.Learnctl(words, input);
    EXPECT_THAT(outcome.exit_code, testing::AnyOf(1, 2)) << outcome.out << outcome.err;
    return outcome.err;
  }

  // The test's own time limit ends a wait that is in vain.
  template <class Condition>
  static void Await(Condition condition) {
    while (!condition()) std::this_thread::sleep_for(std::chrono::milliseconds(10));
  }

  TestServer server_;
  TemporaryFolder folder_;
};

}  // namespace learnd
