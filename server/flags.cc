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

// Gives `option` its environment variable.
CLI::Option* WithVariable(CLI::Option* option) {
  const std::string name = absl::StrReplaceAll(option->get_single_name(), {{"-", "_"}});
  return option->envname("LEARND_" + absl::AsciiStrToUpper(name));
}

void AddSecurityFlags(CLI::App& cli, Flags& flags) {
  const auto add = [&](const char* name, const char* type, auto& value, const char* help) {
    return WithVariable(cli.add_option(name, value, help))->type_name(type)->group("Security");
  };
  const auto add_switch = [&](const char* name, bool& value, const char* help) {
    WithVariable(cli.add_flag(name, value, help))->group("Security");
  };
  add("--credentials", "DIR", flags.credentials,
      "Make and keep here the tokens and certificate that no other flag gives");
  add("--tls-name", "NAME", flags.tls_names, "A further name or address for that certificate")
      ->delimiter(',')
      ->allow_extra_args(false);
  add("--tokens", "FILE", flags.tokens, "Every call but health needs one of these tokens");
  add("--tls-cert", "FILE", flags.tls.certificate, "The server's certificate and chain, as PEM");
  add("--tls-key", "FILE", flags.tls.key, "Its key");
  add("--tls-client-ca", "FILE", flags.tls.client_ca, "Clients need a certificate signed by this");
  add_switch("--trust-network", flags.trust_network,
             "The network encrypts, so TLS is not needed beyond loopback");
  add_switch("--public-metrics", flags.public_metrics,
             "Show /metrics to all who can reach --metrics-listen");
}

void AddCommands(CLI::App& cli, Flags& flags) {
  const auto add = [&](CLI::App& parent, const char* name, const char* help,
                       Flags::Command command) {
    return parent.add_subcommand(name, help)->callback([&flags, command] {
      flags.command = command;
    });
  };
  cli.require_subcommand(0, 1)->fallthrough();
  add(cli, "health", "Succeed if the server at --metrics-listen is ready",
      Flags::Command::kCheckHealth);
  add(cli, "backup", "Copy the store to a new file, while servers use it", Flags::Command::kBackUp)
      ->add_option("FILE", flags.backup_file, "The backup")
      ->required();
  add(cli, "restore", "Fill an empty store from a backup", Flags::Command::kRestore)
      ->add_option("FILE", flags.backup_file, "The backup")
      ->required();
  CLI::App& token = *cli.add_subcommand("token", "Edit the tokens of --tokens or --credentials");
  token.require_subcommand(1);
  CLI::App& make = *add(token, "add", "Make a token and print it", Flags::Command::kAddToken);
  make.add_option("NAME", flags.token.name, "Whose it is")->required();
  make.add_option("--rights", flags.token.rights, "Some of predict,update,train,admin")->required();
  make.add_option("--models", flags.token.models, "Only these, such as 'churn,shop-*'");
  add(token, "revoke", "Remove a token", Flags::Command::kRevokeToken)
      ->add_option("NAME", flags.token.name, "Whose it is")
      ->required();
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
    return WithVariable(cli.add_option("--" + name, value, help))->capture_default_str();
  };
  const auto size = CLI::AsSizeValue(true).description("");
  const auto between = [](auto low, auto high) { return CLI::Range(low, high).description(""); };
  add("data-dir", data_dir, "The folder of the store")
      ->required(data_dir.empty())
      ->type_name("DIR");
  add("store", app.store_url, "A PostgreSQL database that replicas share, instead")
      ->type_name("URL");
  add("listen", flags.listen, "For gRPC")->type_name("HOST:PORT");
  add("metrics-listen", flags.metrics_listen, "For /metrics, /healthz and /readyz")
      ->type_name("HOST:PORT");
  add("http-listen", flags.http_listen, "For Open Inference over REST")->type_name("HOST:PORT");
  add("spamd-listen", flags.spamd.listen, "For spamc; or unix:PATH")->type_name("HOST:PORT");
  add("spamd-model", flags.spamd.model, "The model that answers spamc")->type_name("NAME");
  add("spamd-allow", flags.spamd.allowed, "The addresses or networks that may connect to it")
      ->type_name("LIST")
      ->default_str("")
      ->delimiter(',')
      ->allow_extra_args(false);
  add("spamd-idle-seconds", flags.spamd.idle_seconds, "How long spamc may stall")
      ->check(between(0.01, 3600.0));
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
  add("kept-predictions-days", app.retention.predictions.days,
      "How long predictions wait for late labels")
      ->check(between(0.0, 1e4));
  add("kept-predictions-size", app.retention.predictions.bytes, "The most to keep of them")
      ->transform(size)
      ->type_name("SIZE");
  add("monitoring", app.monitoring, "Watch each model's quality and inputs")
      ->type_name("true|false");
  add("snapshot-every", app.snapshot_log_bytes, "Log between snapshots of a live head")
      ->transform(size)
      ->type_name("SIZE");
  add("drain-seconds", flags.drain_seconds, "Time for calls and jobs to end after SIGTERM")
      ->check(between(0.0, 1e6));
  add("lease-seconds", app.lease_seconds, "Silence after which a replica's jobs run elsewhere")
      ->check(between(1.0, 1e6));
  add("connection-seconds", flags.connection_seconds, "Age at which a gRPC client reconnects")
      ->check(between(0.01, 1e6));
  AddSecurityFlags(cli, flags);
  AddCommands(cli, flags);
  try {
    cli.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    return cli.exit(error);
  }
  app.data_dir = data_dir;
  return flags;
}

}  // namespace learnd
