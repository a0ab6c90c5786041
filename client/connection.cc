#include "client/connection.h"

#include <grpcpp/create_channel.h>
#include <grpcpp/security/credentials.h>
#include <grpcpp/support/client_interceptor.h>

#include <algorithm>
#include <fstream>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/strip.h"
#include "core/data/status.h"
#include "proto/address.h"

namespace learnd::client {
namespace {

using grpc::experimental::ClientInterceptorFactoryInterface;
using grpc::experimental::Interceptor;

constexpr int kConnectTimeoutMilliseconds = 5000;

// Adds the token to every call. gRPC's call credentials would not work without TLS.
class TokenSender final : public ClientInterceptorFactoryInterface {
 public:
  explicit TokenSender(const std::string& token) : header_("Bearer " + token) {}

  Interceptor* CreateClientInterceptor(grpc::experimental::ClientRpcInfo* call) override {
    call->client_context()->AddMetadata("authorization", header_);
    return nullptr;
  }

 private:
  const std::string header_;
};

// Reads the file at `path` into `content`, unless there is no path.
absl::Status ReadIfGiven(const std::string& path, absl::string_view must_have,
                         std::string& content) {
  if (path.empty()) return absl::OkStatus();
  std::ifstream file(path, std::ios::binary);
  if (!file) return Invalid("cannot read ", path, ": ", std::generic_category().message(errno));
  std::getline(file, content, '\0');
  if (content.empty()) return Invalid(path, " is empty, or is not a file of text");
  if (absl::StrContains(content, must_have)) return absl::OkStatus();
  return Invalid(path, " is not a PEM file with a ", absl::AsciiStrToLower(must_have));
}

}  // namespace

bool Credentials::UseTls(const std::string& address) const {
  return tls.value_or(!ca.empty() || !certificate.empty() || !server_name.empty() ||
                      !IsLoopback(address));
}

absl::StatusOr<Credentials> ReadCredentials(const ConnectOptions& options) {
  Credentials read{.token = options.token, .server_name = options.server_name, .tls = options.tls};
  RETURN_IF_ERROR(ReadIfGiven(options.token_file, "", read.token));
  read.token =
      std::string(absl::StripAsciiWhitespace(absl::StripPrefix(read.token, "\xEF\xBB\xBF")));
  if (!std::ranges::all_of(read.token, absl::ascii_isgraph))
    return Invalid("a token is one word of ASCII, as `learnd token add` prints it");
  if (options.certificate_file.empty() != options.key_file.empty())
    return Invalid("a client certificate and its key go together");
  RETURN_IF_ERROR(ReadIfGiven(options.ca_file, "CERTIFICATE", read.ca));
  RETURN_IF_ERROR(ReadIfGiven(options.certificate_file, "CERTIFICATE", read.certificate));
  RETURN_IF_ERROR(ReadIfGiven(options.key_file, "PRIVATE KEY", read.key));
  return read;
}

Connection::Connection(const std::string& address, const Credentials& credentials)
    : address_(address), tls_(credentials.UseTls(address)) {
  grpc::ChannelArguments arguments;
  arguments.SetMaxReceiveMessageSize(-1);
  arguments.SetInt(GRPC_ARG_MIN_RECONNECT_BACKOFF_MS, kConnectTimeoutMilliseconds);
  // gRPC repeats a call that a connection at its maximum age turned away, if it has kept the call.
  arguments.SetInt(GRPC_ARG_PER_RPC_RETRY_BUFFER_SIZE, 4 << 20);
  // gRPC would send even loopback traffic to the environment's HTTP proxy.
  if (IsLoopback(address)) arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
  if (!credentials.server_name.empty()) arguments.SetSslTargetNameOverride(credentials.server_name);
  std::vector<std::unique_ptr<ClientInterceptorFactoryInterface>> interceptors;
  if (!credentials.token.empty())
    interceptors.push_back(std::make_unique<TokenSender>(credentials.token));
  channel_ = grpc::experimental::CreateCustomChannelWithInterceptors(
      address,
      tls_ ? grpc::SslCredentials({credentials.ca, credentials.key, credentials.certificate})
           : grpc::InsecureChannelCredentials(),
      arguments, std::move(interceptors));
  stub_ = v1::Learnd::NewStub(channel_);
}

absl::Status Connection::Translate(const grpc::Status& status) const {
  if (status.ok()) return absl::OkStatus();
  if (status.error_code() == grpc::StatusCode::UNAVAILABLE) {
    const grpc_connectivity_state state = channel_->GetState(/*try_to_connect=*/false);
    if (state == GRPC_CHANNEL_TRANSIENT_FAILURE)
      return absl::UnavailableError(ExplainFailureToConnect(status.error_message()));
    if (state != GRPC_CHANNEL_READY) {
      return absl::UnavailableError(absl::StrCat("lost the connection to the server at ", address_,
                                                 " (", status.error_message(), ")"));
    }
  }
  return {static_cast<absl::StatusCode>(status.error_code()), status.error_message()};
}

// gRPC tells the causes apart only in its text.
std::string Connection::ExplainFailureToConnect(const std::string& account) const {
  const auto says = [&](absl::string_view words) { return absl::StrContains(account, words); };
  if (says("Peer name")) {
    return absl::StrCat("the certificate of the server at ", address_,
                        " is for another name; use that name, or give it as --server-name");
  }
  if (says("Ssl handshake failed")) {
    return absl::StrCat("TLS with the server at ", address_, " failed; give its certificate or ",
                        "authority as --tls-ca, or --no-tls if it has no TLS");
  }
  if (says("Socket closed") || says("reset by peer") || says("Handshake") || says("Broken pipe")) {
    return absl::StrCat("the server at ", address_, " closed the connection; ",
                        tls_ ? "it may want --client-cert and --client-key, or have no TLS"
                             : "if it has TLS, give --tls-ca or --tls");
  }
  return absl::StrCat("no server answers at ", address_);
}

}  // namespace learnd::client
