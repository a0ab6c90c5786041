#include "client/cli/terminal.h"

#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <csignal>
#include <list>
#include <mutex>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/time/clock.h"
#include "client/cli/text.h"

namespace learnd::client {
namespace {

constexpr char kEraseLine[] = "\r\x1B[K";
constexpr absl::Duration kRedrawInterval = absl::Milliseconds(100);
constexpr size_t kBarCells = 24;

struct Interruption {
  std::string message;
  std::string temporary_file;
};

std::mutex terminal_mutex;
bool bar_shown = false;
std::atomic<const Interruption*> interruption = nullptr;

void WriteError(absl::string_view text) {
  WriteAll(STDERR_FILENO, text, "standard error").IgnoreError();
}

void EraseBar() {
  if (std::exchange(bar_shown, false)) WriteError(kEraseLine);
}

size_t TerminalWidth() {
  winsize size = {};
  return ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 0 ? size.ws_col : 80;
}

void HandleInterrupt(int signal) {
  const Interruption& plan = *interruption;
  [[maybe_unused]] const ssize_t written =
      write(STDERR_FILENO, plan.message.data(), plan.message.size());
  if (!plan.temporary_file.empty()) unlink(plan.temporary_file.c_str());
  // Dying of the signal lets a calling shell stop too.
  std::signal(signal, SIG_DFL);
  std::raise(signal);
}

}  // namespace

absl::Status WriteAll(int descriptor, absl::string_view bytes, absl::string_view name) {
  while (!bytes.empty()) {
    const ssize_t written = write(descriptor, bytes.data(), bytes.size());
    if (written >= 0) {
      bytes.remove_prefix(written);
    } else if (errno != EINTR) {
      return absl::ErrnoToStatus(errno, absl::StrCat("cannot write ", name));
    }
  }
  return absl::OkStatus();
}

absl::Status WriteOutput(absl::string_view text) {
  if (isatty(STDOUT_FILENO) != 0) HideProgress();
  return WriteAll(STDOUT_FILENO, text, "standard output");
}

void Note(absl::string_view line) {
  const std::lock_guard lock(terminal_mutex);
  EraseBar();
  WriteError(Printable(line) + "\n");
}

void ShowProgress(absl::string_view label, std::optional<double> fraction) {
  static const bool on_terminal = isatty(STDERR_FILENO) != 0;
  if (!on_terminal) return;
  const std::lock_guard lock(terminal_mutex);
  // A command that ends at once draws nothing.
  static absl::Time drawn = absl::Now();
  if (absl::Now() - drawn < kRedrawInterval) return;
  drawn = absl::Now();

  std::string line;
  if (fraction) {
    const double done = *fraction > 0 ? std::min(*fraction, 1.0) : 0;
    const std::string filled(static_cast<size_t>(done * kBarCells), '#');
    line = absl::StrFormat("[%-*s] %3.0f%% ", kBarCells, filled, done * 100);
  }
  line += Printable(label);
  WriteError(absl::StrCat(kEraseLine, line.substr(0, TerminalWidth() - 1)));
  bar_shown = true;
}

void HideProgress() {
  const std::lock_guard lock(terminal_mutex);
  EraseBar();
}

void OnInterrupt(absl::string_view message, const std::string& temporary_file) {
  const std::lock_guard lock(terminal_mutex);
  // Never freed, since a handler may be reading any of them.
  static auto* const plans = new std::list<Interruption>;
  const char* erase = isatty(STDERR_FILENO) != 0 ? kEraseLine : "";
  plans->push_back({absl::StrCat(erase, Printable(message), "\n"), temporary_file});
  interruption = &plans->back();
  std::signal(SIGINT, HandleInterrupt);
}

}  // namespace learnd::client
