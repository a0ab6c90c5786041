#include <gtest/gtest.h>

#include "core/math/random.h"
#include "tests/fuzz/parsers.h"

namespace learnd {
namespace {

// Changes a byte, or drops, repeats or ends at a short run.
void Mutate(std::string& bytes, Random& random) {
  if (bytes.empty()) return;
  const size_t at = random.Below(bytes.size());
  const size_t length = 1 + random.Below(8);
  const uint64_t kind = random.Below(10);
  if (kind < 4) bytes[at] = static_cast<char>(random.Below(256));
  if (kind == 4 || kind == 5) bytes[at] = bytes[random.Below(bytes.size())];
  if (kind == 6 || kind == 7) bytes.insert(at, bytes.substr(random.Below(bytes.size()), length));
  if (kind == 8) bytes.erase(at, length);
  if (kind == 9) bytes.resize(at);
}

class Mutations : public testing::TestWithParam<size_t> {};

TEST_P(Mutations, AreReadOrRefusedWithAReason) {
  const Parser& parser = AllParsers()[GetParam()];
  Random random(1);
  for (const std::string& example : parser.examples()) {
    ASSERT_EQ(parser.read(example), absl::OkStatus()) << testing::PrintToString(example);
    for (int round = 0; round < 500; ++round) {
      std::string bytes = example;
      for (int change = 0; change <= round % 3; ++change) Mutate(bytes, random);
      const absl::Status status = parser.read(bytes);
      ASSERT_TRUE(status.ok() || (!absl::IsInternal(status) && !status.message().empty()))
          << status << " for " << testing::PrintToString(bytes);
    }
  }
}

INSTANTIATE_TEST_SUITE_P(Parsers, Mutations, testing::Range(size_t{0}, AllParsers().size()),
                         [](const auto& test) { return AllParsers()[test.param].name; });

}  // namespace
}  // namespace learnd
