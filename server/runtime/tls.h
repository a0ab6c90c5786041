#pragma once

#include <string>
#include <vector>

#include "absl/status/status.h"

struct ssl_ctx_st;

namespace learnd {

// Paths of PEM files.
struct TlsFiles {
  std::string certificate;  // With its chain. Empty means no TLS.
  std::string key;
  std::string client_ca;  // If not empty, clients must show a certificate that it has signed.

  bool enabled() const { return !certificate.empty(); }
};

// Makes `context` serve with `files`, which must outlive it. New connections get a renewed
// certificate as soon as its files are replaced.
absl::Status ConfigureTls(const TlsFiles& files, ssl_ctx_st& context);

// Whether ConfigureTls would succeed.
absl::Status CheckTlsFiles(const TlsFiles& files);

// Writes a key and a self-signed certificate for loopback, this host and `names`, which are host
// names or IP addresses. A certificate that exists is kept, and must be good for `names`.
absl::Status EnsureCertificate(const TlsFiles& files, const std::vector<std::string>& names);

}  // namespace learnd
