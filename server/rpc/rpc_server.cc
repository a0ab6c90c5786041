#include "server/rpc/rpc_server.h"

#include <grpcpp/health_check_service_interface.h>
#include <grpcpp/security/server_credentials.h>
#include <grpcpp/server.h>
#include <grpcpp/server_builder.h>

#include "absl/synchronization/mutex.h"
#include "server/rpc/learnd_service.h"
#include "server/rpc/open_inference.h"
#include "server/rpc/reflection.h"

namespace learnd {
namespace {

// These threads spend much of their time waiting for the disk, so there are more than cores.
constexpr size_t kMostRequestThreads = 64;

std::shared_ptr<grpc::ServerCredentials> Credentials(const TlsFiles& tls) {
  if (!tls.enabled()) return grpc::InsecureServerCredentials();
  constexpr unsigned kRereadSeconds = 1;
  grpc::experimental::TlsServerCredentialsOptions options(
      std::make_shared<grpc::experimental::FileWatcherCertificateProvider>(
          tls.key, tls.certificate, tls.client_ca, kRereadSeconds));
  options.watch_identity_key_cert_pairs();
  if (!tls.client_ca.empty()) {
    options.watch_root_certs();
    options.set_cert_request_type(GRPC_SSL_REQUEST_AND_REQUIRE_CLIENT_CERTIFICATE_AND_VERIFY);
  }
  return grpc::experimental::TlsServerCredentials(options);
}

class GrpcServer final : public RpcServer {
 public:
  GrpcServer(App& app, const Access& access, const TlsFiles& tls)
      : app_(app),
        // A request takes several times its size while it is answered.
        pool_(kMostRequestThreads, app.options().resources.memory_bytes / 20),
        methods_(app, access, tls.enabled(), pool_, streams_) {
    AddLearndService(methods_);
    AddOpenInferenceService(methods_);
    AddReflection(methods_);
  }
  ~GrpcServer() override { pool_.Stop(); }

  absl::Status Listen(const std::string& address, const TlsFiles& tls, double connection_seconds) {
    // Debian's Abseil checks the order of every lock that gRPC takes, at a tenth of a call's cost.
    absl::SetMutexDeadlockDetectionMode(absl::OnDeadlockCycle::kIgnore);
    grpc::EnableDefaultHealthCheckService(true);
    grpc::ServerBuilder builder;
    builder.AddListeningPort(address, Credentials(tls), &port_);
    builder.RegisterService(&methods_);
    builder.SetMaxReceiveMessageSize(kLargestRequestBytes);
    // By default a second server could bind the same port and take half of the calls.
    builder.AddChannelArgument(GRPC_ARG_ALLOW_REUSEPORT, 0);
    // Each of these costs every call. Clients cancel a call at its deadline themselves.
    for (const char* feature : {GRPC_ARG_ENABLE_CHANNELZ, GRPC_ARG_ENABLE_DEADLINE_CHECKS,
                                GRPC_ARG_ENABLE_PER_MESSAGE_COMPRESSION}) {
      builder.AddChannelArgument(feature, 0);
    }
    builder.AddChannelArgument(GRPC_ARG_MAX_CONNECTION_AGE_MS,
                               static_cast<int>(1000 * connection_seconds));
    server_ = builder.BuildAndStart();
    if (server_ == nullptr) {
      return absl::FailedPreconditionError(
          absl::StrCat("cannot listen on ", address, "; free the port or change --listen"));
    }
    server_->GetHealthCheckService()->SetServingStatus("learnd.v1.Learnd", true);
    return absl::OkStatus();
  }

  int port() const override { return port_; }

  void Drain(double seconds) override {
    server_->GetHealthCheckService()->Shutdown();
    streams_.Drain();
    const std::jthread jobs([&] { app_.jobs().Drain(seconds); });
    // A second more lets the callers of stopped jobs hear why.
    server_->Shutdown(std::chrono::system_clock::now() +
                      std::chrono::milliseconds(static_cast<int64_t>(1000 * (seconds + 1))));
  }

 private:
  App& app_;
  ThreadPool pool_;
  OpenStreams streams_;
  MethodTable methods_;
  int port_ = 0;
  std::unique_ptr<grpc::Server> server_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<RpcServer>> RpcServer::Start(App& app, const Access& access,
                                                            const std::string& address,
                                                            const TlsFiles& tls,
                                                            double connection_seconds) {
  auto server = std::make_unique<GrpcServer>(app, access, tls);
  RETURN_IF_ERROR(server->Listen(address, tls, connection_seconds));
  return server;
}

}  // namespace learnd
