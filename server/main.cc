#include <sys/stat.h>

#include <csignal>

#include "core/catalog.h"
#include "server/app/overview.h"
#include "server/flags.h"
#include "server/rpc/rest_server.h"
#include "server/rpc/rpc_server.h"
#include "server/runtime/log.h"
#include "server/security.h"
#include "server/storage/backup.h"
#include "server/telemetry/probe_server.h"

namespace learnd {
namespace {

std::string WithPort(const std::string& address, int port) {
  return absl::StrCat(address.substr(0, address.rfind(':')), ":", port);
}

// Blocks the signals to stop in this thread and all that it starts, so that sigwait gets them.
sigset_t HoldStopSignals() {
  sigset_t signals;
  sigemptyset(&signals);
  sigaddset(&signals, SIGTERM);
  sigaddset(&signals, SIGINT);
  pthread_sigmask(SIG_BLOCK, &signals, nullptr);
  return signals;
}

// Waits for a database that is not up yet. Null if told to stop first.
absl::StatusOr<std::unique_ptr<App>> OpenApp(const AppOptions& options, Telemetry& telemetry,
                                             const sigset_t& stop_signals) {
  for (absl::Status reported;;) {
    auto app = App::Open(options, StandardCatalog(), telemetry);
    if (!options.store().shared() || !absl::IsUnavailable(app.status())) return app;
    if (std::exchange(reported, app.status()) != app.status())
      LogWarning(absl::StrCat("waiting: ", reported.message()));
    const timespec pause{.tv_nsec = 500'000'000};
    if (sigtimedwait(&stop_signals, nullptr, &pause) > 0) return nullptr;
  }
}

absl::Status Serve(Flags flags) {
  const sigset_t stop_signals = HoldStopSignals();
  std::signal(SIGPIPE, SIG_IGN);
  std::signal(SIGXFSZ, SIG_IGN);  // A file size limit then fails the write, as a full disk does.

  KeepFreeMemory();

  RETURN_IF_ERROR(SecureFlags(flags));
  ASSIGN_OR_RETURN(const auto access, Access::Open(flags.tokens));
  Telemetry telemetry;
  std::unique_ptr<App> app;
  std::atomic<App*> opened = nullptr;
  std::atomic<bool> ready = false;
  const auto metrics = [&] {
    return telemetry.Render(opened ? ReadGauges(*opened) : std::vector{StoreGauge(false)});
  };
  ASSIGN_OR_RETURN(const auto probes, StartProbeServer(flags.metrics_listen, flags.public_metrics,
                                                       metrics, [&] { return ready.load(); }));
  ASSIGN_OR_RETURN(app, OpenApp(flags.app, telemetry, stop_signals));
  if (app == nullptr) return absl::OkStatus();
  opened = app.get();
  ASSIGN_OR_RETURN(const auto rpc, RpcServer::Start(*app, *access, flags.listen, flags.tls,
                                                    flags.connection_seconds));
  std::unique_ptr<HttpListener> rest;
  if (!flags.http_listen.empty()) {
    ASSIGN_OR_RETURN(rest, StartRestServer(*app, *access, flags.http_listen, flags.tls,
                                           [&] { return ready.load(); }));
  }
  std::unique_ptr<SpamdServer> spamd;
  if (!flags.spamd.listen.empty()) {
    ASSIGN_OR_RETURN(spamd, SpamdServer::Start(*app, flags.spamd));
  }
  ready = true;
  LogInfo(absl::StrCat("ready grpc=", WithPort(flags.listen, rpc->port()),
                       " metrics=", WithPort(flags.metrics_listen, probes->port()),
                       rest ? " http=" + WithPort(flags.http_listen, rest->port()) : "",
                       spamd ? " spamd=" + spamd->address() : "",
                       " store=", Describe(flags.app.store())));

  int signal = 0;
  sigwait(&stop_signals, &signal);
  ready = false;
  LogInfo("draining");
  const std::jthread closing([&rest] { rest.reset(); });
  const std::jthread closing_spamd([&spamd] { spamd.reset(); });
  rpc->Drain(flags.drain_seconds);
  return absl::OkStatus();
}

absl::Status Report(absl::string_view done, const absl::StatusOr<BackupSummary>& copied) {
  if (copied.ok())
    LogInfo(absl::StrCat(done, ": models=", copied->models, " datasets=", copied->datasets));
  return copied.status();
}

absl::Status RunCommand(const Flags& flags) {
  umask(077);  // The store and the credentials are private to their owner.
  switch (flags.command) {
    case Flags::Command::kAddToken:
    case Flags::Command::kRevokeToken:
      return RunTokenCommand(flags);
    case Flags::Command::kCheckHealth:
      return ProbeHttp(flags.metrics_listen, "/readyz");
    case Flags::Command::kBackUp:
      return Report("backed up", BackUp(flags.app.store(), flags.backup_file));
    case Flags::Command::kRestore:
      return Report("restored", Restore(flags.app.store(), flags.backup_file));
    case Flags::Command::kServe:
      break;
  }
  RETURN_IF_ERROR(Serve(flags));
  LogInfo("stopped");
  return absl::OkStatus();
}

}  // namespace
}  // namespace learnd

int main(int argc, char** argv) {
  const std::variant<learnd::Flags, int> flags = learnd::ParseFlags(argc, argv);
  if (const int* exit_code = std::get_if<int>(&flags)) return *exit_code;
  const absl::Status status = learnd::RunCommand(std::get<learnd::Flags>(flags));
  if (!status.ok()) {
    learnd::LogError(status.message());
    return 1;
  }
  return 0;
}
