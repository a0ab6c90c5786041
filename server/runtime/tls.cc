#include "server/runtime/tls.h"

#include <openssl/err.h>
#include <openssl/pem.h>
#include <openssl/ssl.h>
#include <openssl/x509v3.h>
#include <unistd.h>

#include <filesystem>
#include <memory>

#include "core/data/status.h"
#include "server/runtime/log.h"
#include "server/runtime/private_file.h"

namespace learnd {
namespace {

constexpr int kCertificateDays = 3650;

template <class T>
std::shared_ptr<T> Own(T* object, void (*release)(T*)) {
  return {object, release};
}

absl::Status TlsError(absl::string_view what, const std::string& path) {
  const auto error = ERR_get_error();
  ERR_clear_error();
  const char* reason = ERR_reason_error_string(error);
  const std::string cause = ERR_SYSTEM_ERROR(error)
                                ? std::generic_category().message(ERR_GET_REASON(error))
                                : (reason == nullptr ? "it is not PEM" : reason);
  return Invalid("cannot use ", path, " as ", what, ": ", cause);
}

absl::Status LoadIdentity(const TlsFiles& files, SSL_CTX* context) {
  // OpenSSL would otherwise ask the terminal for the passphrase of an encrypted key.
  SSL_CTX_set_default_passwd_cb(context, [](char*, int, int, void*) { return 0; });
  if (SSL_CTX_use_certificate_chain_file(context, files.certificate.c_str()) != 1)
    return TlsError("the certificate", files.certificate);
  if (SSL_CTX_use_PrivateKey_file(context, files.key.c_str(), SSL_FILETYPE_PEM) != 1 ||
      SSL_CTX_check_private_key(context) != 1) {
    return TlsError("the unencrypted key of " + files.certificate, files.key);
  }
  return absl::OkStatus();
}

// While the files are half replaced, the connection keeps the identity that the server began with.
int UseCurrentIdentity(SSL* connection, void* files) {
  const auto current = Own(SSL_CTX_new(TLS_server_method()), SSL_CTX_free);
  if (!LoadIdentity(*static_cast<const TlsFiles*>(files), current.get()).ok()) return 1;
  STACK_OF(X509)* chain = nullptr;
  SSL_CTX_get0_chain_certs(current.get(), &chain);
  SSL_certs_clear(connection);
  return SSL_use_cert_and_key(connection, SSL_CTX_get0_certificate(current.get()),
                              SSL_CTX_get0_privatekey(current.get()), chain, 1);
}

std::shared_ptr<GENERAL_NAMES> AlternativeNames(const std::vector<std::string>& names) {
  auto list = Own(GENERAL_NAMES_new(), GENERAL_NAMES_free);
  for (const std::string& name : names) {
    const bool is_address = Own(a2i_IPADDRESS(name.c_str()), ASN1_OCTET_STRING_free) != nullptr;
    sk_GENERAL_NAME_push(
        list.get(), a2i_GENERAL_NAME(nullptr, nullptr, nullptr, is_address ? GEN_IPADD : GEN_DNS,
                                     name.c_str(), 0));
  }
  return list;
}

std::string Written(absl::FunctionRef<int(BIO*)> write) {
  const auto memory = Own(BIO_new(BIO_s_mem()), BIO_free_all);
  LEARND_CHECK(write(memory.get()) == 1);
  char* data = nullptr;
  const auto size = static_cast<size_t>(BIO_get_mem_data(memory.get(), &data));
  return {data, size};
}

absl::Status MakeCertificate(const TlsFiles& files, std::vector<std::string> names) {
  char host[HOST_NAME_MAX + 1] = {};
  if (gethostname(host, HOST_NAME_MAX) == 0 && *host != '\0') names.emplace_back(host);
  names.insert(names.end(), {"localhost", "127.0.0.1", "::1"});

  const auto key = Own(EVP_PKEY_Q_keygen(nullptr, nullptr, "EC", "P-256"), EVP_PKEY_free);
  const auto owner = Own(X509_new(), X509_free);
  X509* certificate = owner.get();
  const auto serial = Own(BN_new(), BN_free);
  const auto constraints = Own(BASIC_CONSTRAINTS_new(), BASIC_CONSTRAINTS_free);
  X509_NAME* subject = X509_get_subject_name(certificate);
  LEARND_CHECK(
      key != nullptr && X509_set_version(certificate, X509_VERSION_3) &&
      BN_rand(serial.get(), 127, BN_RAND_TOP_ONE, BN_RAND_BOTTOM_ANY) &&
      BN_to_ASN1_INTEGER(serial.get(), X509_get_serialNumber(certificate)) &&
      // From yesterday, for clients whose clocks are behind.
      X509_time_adj_ex(X509_getm_notBefore(certificate), -1, 0, nullptr) &&
      X509_time_adj_ex(X509_getm_notAfter(certificate), kCertificateDays, 0, nullptr) &&
      X509_NAME_add_entry_by_txt(subject, "CN", MBSTRING_ASC,
                                 reinterpret_cast<const unsigned char*>("learnd"), -1, -1, 0) &&
      X509_set_issuer_name(certificate, subject) && X509_set_pubkey(certificate, key.get()) &&
      // It is no authority, so a client that trusts it trusts nothing else that the key signs.
      X509_add1_ext_i2d(certificate, NID_basic_constraints, constraints.get(), 1, 0) &&
      X509_add1_ext_i2d(certificate, NID_subject_alt_name, AlternativeNames(names).get(), 0, 0) &&
      X509_sign(certificate, key.get(), EVP_sha256()));

  RETURN_IF_ERROR(WritePrivateFile(files.key, Written([&](BIO* out) {
                                     return PEM_write_bio_PrivateKey(out, key.get(), nullptr,
                                                                     nullptr, 0, nullptr, nullptr);
                                   })));
  RETURN_IF_ERROR(WritePrivateFile(
      files.certificate, Written([&](BIO* out) { return PEM_write_bio_X509(out, certificate); })));
  LogInfo(absl::StrCat("made the certificate ", files.certificate));
  return absl::OkStatus();
}

}  // namespace

absl::Status ConfigureTls(const TlsFiles& files, SSL_CTX& context) {
  SSL_CTX_set_min_proto_version(&context, TLS1_2_VERSION);
  RETURN_IF_ERROR(LoadIdentity(files, &context));
  SSL_CTX_set_cert_cb(&context, UseCurrentIdentity, const_cast<TlsFiles*>(&files));
  if (files.client_ca.empty()) return absl::OkStatus();
  if (SSL_CTX_load_verify_file(&context, files.client_ca.c_str()) != 1)
    return TlsError("the authority of clients", files.client_ca);
  SSL_CTX_set_verify(&context, SSL_VERIFY_PEER | SSL_VERIFY_FAIL_IF_NO_PEER_CERT, nullptr);
  // Without one, OpenSSL fails a verified client that resumes its session.
  constexpr unsigned char kSessionContext[] = "learnd";
  SSL_CTX_set_session_id_context(&context, kSessionContext, sizeof(kSessionContext));
  return absl::OkStatus();
}

absl::Status CheckTlsFiles(const TlsFiles& files) {
  return ConfigureTls(files, *Own(SSL_CTX_new(TLS_server_method()), SSL_CTX_free));
}

absl::Status EnsureCertificate(const TlsFiles& files, const std::vector<std::string>& names) {
  if (std::error_code error; !std::filesystem::exists(files.certificate, error))
    return MakeCertificate(files, names);
  const auto context = Own(SSL_CTX_new(TLS_server_method()), SSL_CTX_free);
  RETURN_IF_ERROR(LoadIdentity(files, context.get()));
  X509* certificate = SSL_CTX_get0_certificate(context.get());
  for (const std::string& name : names) {
    if (X509_check_host(certificate, name.data(), name.size(), 0, nullptr) != 1 &&
        X509_check_ip_asc(certificate, name.c_str(), 0) != 1) {
      return Invalid(files.certificate, " is not for ", Quoted(name),
                     "; delete it to have a new one made, and give that to the clients");
    }
  }
  return absl::OkStatus();
}

}  // namespace learnd
