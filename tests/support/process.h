#pragma once

#include <sys/types.h>

#include <filesystem>
#include <functional>
#include <memory>
#include <string>
#include <vector>

namespace learnd {

// A new folder that is removed with the object.
class TemporaryFolder {
 public:
  TemporaryFolder();
  ~TemporaryFolder();
  TemporaryFolder(const TemporaryFolder&) = delete;
  TemporaryFolder& operator=(const TemporaryFolder&) = delete;

  std::string Path(const std::string& name) const { return path_ / name; }
  // Writes a file in the folder and returns its path.
  std::string Write(const std::string& name, const std::string& content) const;

 private:
  std::filesystem::path path_;
};

std::string ReadFile(const std::string& path);

// The path of `learnd` or `learnctl` in the build that this test belongs to.
std::string BuiltProgram(const std::string& name);

// A loopback port that was free a moment ago, for a program that cannot be given port 0.
int FreePort();

// Calls `work` with each number from `begin` to before `end`, from enough threads that what they
// write shares its syncs.
void InParallel(int begin, int end, const std::function<void(int)>& work);

// Throws if `condition` stays false for two minutes.
void WaitUntil(const std::function<bool()>& condition);

struct Outcome {
  int exit_code = 0;  // 128 plus the signal, if one ended it.
  std::string out;
  std::string err;
};

// A child process, killed with the object if it still runs.
class Process {
 public:
  explicit Process(const std::vector<std::string>& command, const std::string& input = "");
  ~Process();

  pid_t pid() const { return pid_; }
  void Signal(int signal) const;
  bool Running() const;
  std::string ErrorsSoFar() const;
  Outcome Wait();

 private:
  TemporaryFolder files_;
  pid_t pid_ = 0;
};

// The body of the answer from HOST:PORT/PATH, and then the status code.
std::string HttpGet(const std::string& address_and_path);

// The built `learnd` on a store of its own and free loopback ports, ready when constructed.
class TestServer {
 public:
  explicit TestServer(std::vector<std::string> flags = {});
  ~TestServer();

  // Starts it again after Stop, on the same store. The addresses change.
  void Start();
  Outcome Stop(int signal);

  const std::string& address() const { return address_; }
  const std::string& metrics_address() const { return metrics_address_; }
  std::string data_dir() const { return folder_.Path("store"); }
  pid_t pid() const { return process_->pid(); }
  std::string Log() const { return process_->ErrorsSoFar(); }

  // The body of the answer from its metrics port, and then the status code.
  std::string Http(const std::string& path) const { return HttpGet(metrics_address_ + path); }
  // The value of one series, such as `learnd_live_position{model="m"}`. Throws if it is absent.
  double Metric(const std::string& series) const;

  // The command line that runs the built `learnctl` against this server.
  std::vector<std::string> LearnctlCommand(const std::vector<std::string>& arguments) const;
  Outcome Learnctl(const std::vector<std::string>& arguments, const std::string& input = "") const;

 private:
  TemporaryFolder folder_;
  std::vector<std::string> flags_;
  std::unique_ptr<Process> process_;
  std::string address_;
  std::string metrics_address_;
};

}  // namespace learnd
