#include "tests/support/process.h"

#include <fcntl.h>
#include <gtest/gtest.h>
#include <netinet/in.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <chrono>
#include <csignal>
#include <fstream>
#include <future>
#include <sstream>
#include <stdexcept>
#include <thread>

namespace learnd {
namespace {

// The text after `key` up to the next space or line end, once its line is complete.
std::string ValueAfter(const std::string& text, const std::string& key) {
  const size_t found = text.find(key);
  if (found == std::string::npos || text.find('\n', found) == std::string::npos) return "";
  const size_t begin = found + key.size();
  return text.substr(begin, text.find_first_of(" \n", begin) - begin);
}

}  // namespace

TemporaryFolder::TemporaryFolder() {
  std::string name = std::filesystem::temp_directory_path() / "learnd-test-XXXXXX";
  if (mkdtemp(name.data()) == nullptr) throw std::runtime_error("cannot make " + name);
  path_ = name;
}

TemporaryFolder::~TemporaryFolder() { std::filesystem::remove_all(path_); }

std::string TemporaryFolder::Write(const std::string& name, const std::string& content) const {
  std::ofstream(Path(name), std::ios::binary) << content;
  return Path(name);
}

std::string ReadFile(const std::string& path) {
  std::ostringstream content;
  content << std::ifstream(path, std::ios::binary).rdbuf();
  return content.str();
}

Process::Process(const std::vector<std::string>& command, const std::string& input) {
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_addopen(&actions, 0, files_.Write("in", input).c_str(), O_RDONLY, 0);
  posix_spawn_file_actions_addopen(&actions, 1, files_.Write("out", "").c_str(), O_WRONLY, 0);
  posix_spawn_file_actions_addopen(&actions, 2, files_.Write("err", "").c_str(), O_WRONLY, 0);
  // A test that crashes leaves no server behind.
  std::vector<char*> words = {const_cast<char*>("setpriv"), const_cast<char*>("--pdeathsig=KILL")};
  for (const std::string& word : command) words.push_back(const_cast<char*>(word.c_str()));
  words.push_back(nullptr);
  const int error = posix_spawnp(&pid_, words[0], &actions, nullptr, words.data(), environ);
  posix_spawn_file_actions_destroy(&actions);
  if (error != 0) throw std::runtime_error("cannot run " + command[0]);
}

Process::~Process() {
  if (pid_ == 0) return;
  Signal(SIGKILL);
  waitpid(pid_, nullptr, 0);
}

void Process::Signal(int signal) const {
  if (pid_ != 0) kill(pid_, signal);
}

bool Process::Running() const {
  siginfo_t ended{};
  return pid_ != 0 && waitid(P_PID, pid_, &ended, WEXITED | WNOHANG | WNOWAIT) == 0 &&
         ended.si_pid == 0;
}

std::string Process::ErrorsSoFar() const { return ReadFile(files_.Path("err")); }

Outcome Process::Wait() {
  int status = 0;
  if (pid_ == 0 || waitpid(pid_, &status, 0) != pid_) throw std::runtime_error("cannot wait");
  pid_ = 0;
  return {WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status),
          ReadFile(files_.Path("out")), ErrorsSoFar()};
}

std::string BuiltProgram(const std::string& name) {
  return std::filesystem::read_symlink("/proc/self/exe").replace_filename(name);
}

int FreePort() {
  sockaddr_in address{.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
  auto* generic = reinterpret_cast<sockaddr*>(&address);
  socklen_t size = sizeof(address);
  const int probe = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
  const bool bound = bind(probe, generic, size) == 0 && getsockname(probe, generic, &size) == 0;
  close(probe);
  if (!bound) throw std::runtime_error("no free port");
  return ntohs(address.sin_port);
}

void InParallel(int begin, int end, const std::function<void(int)>& work) {
  std::atomic<int> next = begin;
  std::vector<std::future<void>> threads(32);
  for (std::future<void>& thread : threads) {
    thread = std::async(std::launch::async, [&] {
      for (int number = next++; number < end; number = next++) work(number);
    });
  }
  for (std::future<void>& thread : threads) thread.get();
}

void WaitUntil(const std::function<bool()>& condition) {
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::minutes(2);
  while (!condition()) {
    if (std::chrono::steady_clock::now() > deadline) throw std::runtime_error("gave up waiting");
    std::this_thread::sleep_for(std::chrono::milliseconds(2));
  }
}

std::string HttpGet(const std::string& address_and_path) {
  return Process(
             {"curl", "-s", "--noproxy", "*", "-w", "%{http_code}", "http://" + address_and_path})
      .Wait()
      .out;
}

TestServer::TestServer(std::vector<std::string> flags) : flags_(std::move(flags)) { Start(); }

TestServer::~TestServer() {
  // A server that died unasked, as a sanitizer makes it, would otherwise go unnoticed.
  if (process_ != nullptr && !process_->Running()) {
    ADD_FAILURE() << "the server died:\n" << process_->ErrorsSoFar();
  }
}

void TestServer::Start() {
  std::vector<std::string> command = {
      BuiltProgram("learnd"), "--data-dir",       data_dir(),   "--listen",
      "127.0.0.1:0",          "--metrics-listen", "127.0.0.1:0"};
  command.insert(command.end(), flags_.begin(), flags_.end());
  process_ = std::make_unique<Process>(command);
  while (true) {
    const std::string log = process_->ErrorsSoFar();
    address_ = ValueAfter(log, "ready grpc=");
    metrics_address_ = ValueAfter(log, " metrics=");
    if (!address_.empty()) return;
    if (!process_->Running()) throw std::runtime_error("no server: " + process_->ErrorsSoFar());
    std::this_thread::sleep_for(std::chrono::milliseconds(2));
  }
}

double TestServer::Metric(const std::string& series) const {
  const std::string metrics = Http("/metrics");
  const size_t found = metrics.find("\n" + series + " ");
  if (found == std::string::npos) throw std::runtime_error("there is no series " + series);
  return std::stod(metrics.substr(found + series.size() + 2));
}

Outcome TestServer::Stop(int signal) {
  const std::unique_ptr<Process> process = std::move(process_);
  process->Signal(signal);
  return process->Wait();
}

std::vector<std::string> TestServer::LearnctlCommand(
    const std::vector<std::string>& arguments) const {
  std::vector<std::string> command = {BuiltProgram("learnctl"), "--server", address_};
  command.insert(command.end(), arguments.begin(), arguments.end());
  return command;
}

Outcome TestServer::Learnctl(const std::vector<std::string>& arguments,
                             const std::string& input) const {
  return Process(LearnctlCommand(arguments), input).Wait();
}

}  // namespace learnd
