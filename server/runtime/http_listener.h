#pragma once

#include <functional>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "server/runtime/tls.h"

namespace learnd {

struct HttpRequest {
  bool is_post = false;  // Otherwise GET or HEAD.
  absl::string_view path;
  // Empty if absent.
  std::function<std::string(const std::string& name)> header;
  // For a POST: once, unless the response is an error. Nothing is read before, so a refusal
  // costs no memory.
  std::function<absl::StatusOr<std::string>(size_t most_bytes)> read_body;
};

struct HttpResponse {
  int status = 200;
  std::string body;
  std::string content_type = "text/plain";
  std::vector<std::pair<std::string, std::string>> headers;
};

// `failure` as the HTTP status that matches its code, and a JSON object with the key "error".
HttpResponse HttpError(const absl::Status& failure);

// Serves HTTP until destroyed, with a thread for each connection. It refuses whatever a web page
// makes a browser send: learnd has no pages, so such a request is always another site's.
class HttpListener {
 public:
  struct Options {
    std::string flag;     // That gave the address, for errors.
    std::string address;  // HOST:PORT; port 0 picks a free one.
    TlsFiles tls;
    // Whether callers prove who they are. If not, a listener on loopback answers only to loopback
    // names, because a web page can point its own name at 127.0.0.1.
    bool authenticates = false;
    // Connections that are served at once; others wait.
    size_t connections = 16;
    bool keep_alive = false;
  };
  using Handler = std::function<HttpResponse(const HttpRequest&)>;

  static absl::StatusOr<std::unique_ptr<HttpListener>> Start(Options options, Handler handler);
  // Waits for the requests that have begun.
  virtual ~HttpListener() = default;

  virtual int port() const = 0;
};

// Whether a plain GET of `path` from the listener at `address`, on this host, succeeds.
absl::Status ProbeHttp(const std::string& address, const std::string& path);

}  // namespace learnd
