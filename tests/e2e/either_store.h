#pragma once

#include <gmock/gmock.h>

#include "tests/support/postgres.h"
#include "tests/support/served.h"
#include "tests/support/tables.h"

namespace learnd {

// A server on the kind of store that the parameter names. On PostgreSQL, other() is a second
// replica; otherwise it is the same server.
class EitherStore : public testing::TestWithParam<std::string> {
 protected:
  explicit EitherStore(std::vector<std::string> flags = {}) {
    if (GetParam() == "PostgreSQL") {
      flags.insert(flags.end(), {"--store", postgres_.emplace().url()});
      second_.emplace(flags);
    }
    first_.emplace(flags);
  }

  Served& main() { return *first_; }
  Served& other() { return second_ ? *second_ : *first_; }

  // ExampleRows with each label the wrong one.
  static Table FlippedRows(size_t count, uint64_t seed) {
    const Table rows = ExampleRows(count, seed);
    std::vector<std::string> labels;
    for (size_t row = 0; row < count; ++row)
      labels.emplace_back(rows.Find("y")->text(row) == "yes" ? "no" : "yes");
    return WithColumn(rows, "y", Labels(labels));
  }

 private:
  std::optional<TestPostgres> postgres_;
  std::optional<Served> first_;
  std::optional<Served> second_;
};

#define ON_BOTH_STORES(Suite)                                                \
  INSTANTIATE_TEST_SUITE_P(, Suite, testing::Values("SQLite", "PostgreSQL"), \
                           [](const auto& test) { return test.param; })

}  // namespace learnd
