#include "tests/support/postgres.h"

#include <csignal>
#include <stdexcept>

namespace learnd {

TestPostgres::TestPostgres() : port_(FreePort()) { Start(); }

void TestPostgres::Crash() {
  if (const std::unique_ptr<Process> process = std::move(process_)) {
    process->Signal(SIGQUIT);
    process->Wait();
  }
}

void TestPostgres::Start() {
  process_ = std::make_unique<Process>(std::vector<std::string>{
      "env", std::string("PGPASSWORD=") + kPassword, BuiltProgram("postgres.sh"), folder_.Path(""),
      std::to_string(port_)});
  WaitUntil([this] {
    const std::string log = process_->ErrorsSoFar();
    if (!process_->Running()) throw std::runtime_error("no PostgreSQL: " + log);
    return log.find("ready to accept connections") != std::string::npos;
  });
}

std::string TestPostgres::url(const std::string& password) const {
  return "postgresql://learnd:" + password + "@127.0.0.1:" + std::to_string(port_) + "/learnd";
}

}  // namespace learnd
