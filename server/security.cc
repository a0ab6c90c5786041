#include "server/security.h"

#include <iostream>

#include "proto/address.h"
#include "server/app/token_file.h"
#include "server/runtime/log.h"
#include "server/runtime/private_file.h"

namespace learnd {
namespace {

std::string InCredentials(const Flags& flags, const char* name) {
  return std::filesystem::path(flags.credentials) / name;
}

absl::Status MakeCredentialsFolder(const Flags& flags) {
  std::error_code error;
  std::filesystem::create_directories(flags.credentials, error);
  if (!error) return absl::OkStatus();
  return Invalid("cannot make the folder ", flags.credentials,
                 " for --credentials: ", error.message());
}

absl::Status SupplyTokens(Flags& flags) {
  if (flags.credentials.empty() || !flags.tokens.empty()) return absl::OkStatus();
  flags.tokens = InCredentials(flags, "tokens");
  RETURN_IF_ERROR(MakeCredentialsFolder(flags));
  if (std::error_code error; std::filesystem::exists(flags.tokens, error)) return absl::OkStatus();
  const std::string token = MakeToken();
  const std::string path = InCredentials(flags, "admin.token");
  RETURN_IF_ERROR(WritePrivateFile(path, token + "\n"));
  RETURN_IF_ERROR(AddToken(flags.tokens, token, "admin", "admin", "*"));
  LogInfo(absl::StrCat("made the token ", path));
  return absl::OkStatus();
}

absl::Status SupplyCertificate(Flags& flags) {
  if (flags.credentials.empty() || flags.tls.enabled() || flags.trust_network)
    return absl::OkStatus();
  flags.tls.certificate = InCredentials(flags, "server.crt");
  flags.tls.key = InCredentials(flags, "server.key");
  RETURN_IF_ERROR(MakeCredentialsFolder(flags));
  return EnsureCertificate(flags.tls, flags.tls_names);
}

absl::Status CheckExposure(const Flags& flags, const char* flag, const std::string& address) {
  if (!ParseAddress(address)) return Invalid(flag, " takes HOST:PORT, not ", Quoted(address));
  if (IsLoopback(address)) return absl::OkStatus();
  if (flags.tokens.empty() && flags.tls.client_ca.empty()) {
    return Invalid(flag, " ", address, " reaches beyond this machine, so callers need ",
                   "credentials; give --credentials DIR to have them made, or --tokens or ",
                   "--tls-client-ca");
  }
  if (!flags.tls.enabled() && !flags.trust_network) {
    return Invalid(flag, " ", address, " reaches beyond this machine, so it needs TLS; give ",
                   "--tls-cert and --tls-key, or --credentials DIR to have them made, or ",
                   "--trust-network if the network encrypts for it");
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status SecureFlags(Flags& flags) {
  if (flags.tls.certificate.empty() != flags.tls.key.empty())
    return Invalid("--tls-cert and --tls-key go together");
  RETURN_IF_ERROR(SupplyTokens(flags));
  RETURN_IF_ERROR(SupplyCertificate(flags));
  if (!flags.tls.enabled() && !flags.tls.client_ca.empty())
    return Invalid("--tls-client-ca needs --tls-cert and --tls-key");
  if (flags.tls.enabled()) RETURN_IF_ERROR(CheckTlsFiles(flags.tls));
  if (!flags.http_listen.empty())
    RETURN_IF_ERROR(CheckExposure(flags, "--http-listen", flags.http_listen));
  return CheckExposure(flags, "--listen", flags.listen);
}

absl::Status RunTokenCommand(const Flags& flags) {
  Flags supplied = flags;
  RETURN_IF_ERROR(SupplyTokens(supplied));
  if (supplied.tokens.empty()) return Invalid("say which file with --tokens or --credentials");
  const Flags::TokenArguments& arguments = flags.token;
  if (flags.command == Flags::Command::kRevokeToken)
    return RevokeToken(supplied.tokens, arguments.name);
  const std::string token = MakeToken();
  RETURN_IF_ERROR(
      AddToken(supplied.tokens, token, arguments.name, arguments.rights, arguments.models));
  std::cout << token << '\n';
  return absl::OkStatus();
}

}  // namespace learnd
