#include "server/flags.h"

#include <CLI/CLI.hpp>

#include "absl/strings/ascii.h"
#include "absl/strings/str_replace.h"
#include "server/app/overview.h"

namespace learnd {
namespace {

// Empty if the environment names no home.
std::string DefaultDataDir() {
  const char* data_home = std::getenv("XDG_DATA_HOME");
  if (data_home != nullptr && *data_home != '\0') return absl::StrCat(data_home, "/learnd");
  const char* home = std::getenv("HOME");
  return home == nullptr ? "" : absl::StrCat(home, "/.local/share/learnd");
}

}  // namespace

std::variant<Flags, int> ParseFlags(int argc, char** argv) {
  Flags flags;
  AppOptions& app = flags.app;
  app.resources = WithinCgroups(MachineResources());
  std::string data_dir = DefaultDataDir();

  CLI::App cli("Trains machine-learning models, serves them and keeps them learning.", "learnd");
  cli.set_version_flag("--version", std::string(BuildVersion()));
  const auto add = [&](const std::string& name, auto& value, const std::string& help) {
    const std::string variable = absl::AsciiStrToUpper(absl::StrReplaceAll(name, {{"-", "_"}}));
    return cli.add_option("--" + name, value, help)
        ->envname("LEARND_" + variable)
        ->capture_default_str();
  };
  const auto size = CLI::AsSizeValue(true).description("");
  const auto between = [](auto low, auto high) { return CLI::Range(low, high).description(""); };
  add("data-dir", data_dir, "The folder of the store")
      ->required(data_dir.empty())
      ->type_name("DIR");
  add("listen", flags.listen, "For gRPC")->type_name("HOST:PORT");
  add("metrics-listen", flags.metrics_listen, "For /metrics, /healthz and /readyz")
      ->type_name("HOST:PORT");
  add("threads", app.resources.threads, "Threads for training, and for learning from streams")
      ->check(between(1, 4096));
  add("memory", app.resources.memory_bytes, "The memory to plan for, such as 4GB")
      ->transform(size)
      ->type_name("SIZE");
  add("jobs", app.concurrent_jobs, "Training jobs that run at once")->check(between(1, 100));
  add("log-retention-days", app.retention.days, "How long to keep updates that a snapshot holds")
      ->check(between(0.0, 1e6));
  add("log-retention-size", app.retention.bytes, "The most to keep of such updates")
      ->transform(size)
      ->type_name("SIZE");
  add("snapshot-every", app.snapshot_log_bytes, "Log between snapshots of a live head")
      ->transform(size)
      ->type_name("SIZE");
  add("drain-seconds", flags.drain_seconds, "Time for calls and jobs to end after SIGTERM")
      ->check(between(0.0, 1e6));
  try {
    cli.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    return cli.exit(error);
  }
  app.data_dir = data_dir;
  return flags;
}

}  // namespace learnd
