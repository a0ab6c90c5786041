#include "server/models/crash_record.h"

#include <fcntl.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <fstream>

namespace learnd {
namespace {

constexpr std::array kCrashSignals = {SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGABRT};

std::array<struct sigaction, NSIG> earlier_actions;
int record_file = -1;
thread_local volatile int64_t learning_head = 0;

// Returning repeats the fault, or goes on with the abort, under the earlier action.
void OnCrash(int signal, siginfo_t* info, void*) {
  if (const int64_t head = learning_head; head != 0) {
    std::ignore = write(record_file, &head, sizeof(head));
  }
  sigaction(signal, &earlier_actions[signal], nullptr);
  if (info->si_code <= 0) raise(signal);  // It was sent, so nothing would repeat it.
}

}  // namespace

CrashRecord::CrashRecord(const std::filesystem::path& file) : file_(file) {
  std::ifstream in(file, std::ios::binary);
  for (int64_t head = 0; in.read(reinterpret_cast<char*>(&head), sizeof(head));) ++crashes_[head];
  record_file = open(file.c_str(), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600);
  struct sigaction action = {};
  action.sa_sigaction = OnCrash;
  action.sa_flags = SA_SIGINFO;
  for (const int signal : kCrashSignals) sigaction(signal, &action, &earlier_actions[signal]);
}

CrashRecord::~CrashRecord() {
  for (const int signal : kCrashSignals) sigaction(signal, &earlier_actions[signal], nullptr);
  close(record_file);
  unlink(file_.c_str());
}

CrashRecord::Scope::Scope(int64_t head) { learning_head = head; }
CrashRecord::Scope::~Scope() { learning_head = 0; }

}  // namespace learnd
