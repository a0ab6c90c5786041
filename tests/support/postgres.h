#pragma once

#include "tests/support/process.h"

namespace learnd {

// A PostgreSQL of its own with an empty database, ready when constructed.
class TestPostgres {
 public:
  static constexpr char kPassword[] = "quince-jelly";

  TestPostgres();
  ~TestPostgres() { Crash(); }

  // Stops it with no checkpoint, so that the next start has to recover.
  void Crash();
  // On the same port.
  void Start();

  std::string url(const std::string& password = kPassword) const;

 private:
  TemporaryFolder folder_;
  int port_;
  std::unique_ptr<Process> process_;
};

}  // namespace learnd
