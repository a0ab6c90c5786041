#include "server/runtime/http_listener.h"

#include <httplib.h>

#include <nlohmann/json.hpp>

#include "core/data/status.h"
#include "proto/address.h"
#include "server/runtime/thread_pool.h"

namespace learnd {
namespace {

using Handled = httplib::Server::HandlerResponse;

int HttpStatus(absl::StatusCode code) {
  switch (code) {
    case absl::StatusCode::kInvalidArgument:
    case absl::StatusCode::kFailedPrecondition:
    case absl::StatusCode::kOutOfRange:
      return 400;
    case absl::StatusCode::kUnauthenticated:
      return 401;
    case absl::StatusCode::kPermissionDenied:
      return 403;
    case absl::StatusCode::kNotFound:
      return 404;
    case absl::StatusCode::kUnimplemented:
      return 405;
    case absl::StatusCode::kResourceExhausted:
      return 413;
    case absl::StatusCode::kUnavailable:
      return 503;
    default:
      return 500;
  }
}

// Starts threads as connections need them, where httplib's own would start them all at once.
class ConnectionThreads final : public httplib::TaskQueue {
 public:
  explicit ConnectionThreads(size_t most) : pool_(most) {}
  void enqueue(std::function<void()> task) override { pool_.Post(std::move(task)); }
  void shutdown() override { pool_.Stop(); }

 private:
  ThreadPool pool_;
};

void Send(HttpResponse from, httplib::Response& to) {
  to.status = from.status;
  to.body = std::move(from.body);
  to.set_header("Content-Type", from.content_type);
  to.set_header("X-Content-Type-Options", "nosniff");
  for (const auto& [name, value] : from.headers) to.set_header(name, value);
}

// httplib would read what is left of a refused request's body as the next request, which would
// let a web page write its own headers. Only a provider that fails makes it close the connection.
void CloseAfter(httplib::Response& response) {
  if (response.body.empty()) {
    const int status = response.status;
    Send(HttpError(Invalid("the request is not valid HTTP, or is too long")), response);
    response.status = status;
  }
  const std::string body = std::exchange(response.body, "");
  const std::string type = response.get_header_value("Content-Type");
  response.headers.erase("Content-Type");
  response.set_content_provider(body.size(), type, [body](size_t, size_t, httplib::DataSink& sink) {
    sink.write(body.data(), body.size());
    return false;
  });
}

absl::StatusOr<std::string> ReadBody(const httplib::ContentReader& reader, size_t most_bytes) {
  std::string body;
  bool fits = true;
  const bool whole = reader([&](const char* data, size_t size) {
    fits = size <= most_bytes - body.size();
    if (fits) body.append(data, size);
    return fits;
  });
  if (whole) return body;
  if (fits) return Invalid("the request's body ended early, or is not in its Content-Encoding");
  return absl::ResourceExhaustedError(
      absl::StrCat("the request is over ", most_bytes >> 20, " MiB; send fewer rows at a time"));
}

class Listener final : public HttpListener {
 public:
  Listener(Options options, Handler handler)
      : options_(std::move(options)), handler_(std::move(handler)) {}
  ~Listener() override {
    if (!thread_.joinable()) return;
    server_->stop();
    thread_.join();
  }

  absl::Status Listen() {
    const std::optional<Address> address = ParseAddress(options_.address);
    if (!address) return Invalid(options_.flag, " takes HOST:PORT, not ", Quoted(options_.address));
    absl::Status tls;
    server_ = !options_.tls.enabled() ? std::make_unique<httplib::Server>()
                                      : std::make_unique<httplib::SSLServer>([&](SSL_CTX& context) {
                                          tls = ConfigureTls(options_.tls, context);
                                          return tls.ok();
                                        });
    RETURN_IF_ERROR(tls);
    Configure();
    port_ = address->port == 0 ? server_->bind_to_any_port(address->host)
            : server_->bind_to_port(address->host, address->port) ? address->port
                                                                  : -1;
    // httplib's backlog of 5 would drop connections that arrive together.
    if (port_ < 0 || listen(socket_, SOMAXCONN) != 0) {
      return absl::FailedPreconditionError(absl::StrCat(
          "cannot listen on ", options_.address, "; free the port or change ", options_.flag));
    }
    thread_ = std::thread([this] { server_->listen_after_bind(); });
    while (!server_->is_running()) std::this_thread::yield();  // Until then, stop() does nothing.
    return absl::OkStatus();
  }

  int port() const override { return port_; }

 private:
  void Configure() {
    server_->new_task_queue = [this] { return new ConnectionThreads(options_.connections); };
    server_->set_keep_alive_max_count(options_.keep_alive ? 10'000 : 1);
    server_->set_tcp_nodelay(true);
    // The default also sets SO_REUSEPORT, which would let two servers share the port unnoticed.
    server_->set_socket_options([this](int socket) {
      const int on = 1;
      setsockopt(socket, SOL_SOCKET, SO_REUSEADDR, &on, sizeof(on));
      socket_ = socket;
    });
    server_->set_pre_routing_handler([this](const auto& request, httplib::Response& response) {
      Simplify(request);
      const absl::Status screened = Screen(request);
      if (screened.ok() && request.method == "POST") return Handled::Unhandled;
      Send(screened.ok() ? Answer(request, nullptr) : HttpError(screened), response);
      return Handled::Handled;
    });
    server_->Post(".*", [this](const httplib::Request& request, httplib::Response& response,
                               const httplib::ContentReader& reader) {
      Send(Answer(request, &reader), response);
    });
    server_->set_error_handler(httplib::Server::HandlerWithResponse(
        [](const httplib::Request& request, httplib::Response& response) {
          Simplify(request);
          const_cast<httplib::Request&>(request).set_header("Connection", "close");
          CloseAfter(response);
          return Handled::Handled;
        }));
  }

  // Takes away what would make httplib cut a reply into ranges, compress it at the slowest
  // setting, or parse the body as a form. It has no switches for these.
  static void Simplify(const httplib::Request& request) {
    auto& changed = const_cast<httplib::Request&>(request);
    changed.ranges.clear();
    changed.headers.erase("Accept-Encoding");
    changed.headers.erase("Content-Type");
  }

  absl::Status Screen(const httplib::Request& request) const {
    const std::string site = request.get_header_value("Sec-Fetch-Site");
    if (request.has_header("Origin") || !(site.empty() || site == "none"))
      return absl::PermissionDeniedError("web pages may not call this server");
    if (!options_.authenticates && IsLoopback(options_.address) &&
        !IsLoopback(request.get_header_value("Host"))) {
      return absl::PermissionDeniedError(
          "this port answers only to a Host of localhost or a loopback address");
    }
    if (request.method == "POST") return absl::OkStatus();
    if (request.method != "GET" && request.method != "HEAD")
      return absl::UnimplementedError("only GET and POST are served");
    const std::string length = request.get_header_value("Content-Length");
    if (request.has_header("Transfer-Encoding") || !(length.empty() || length == "0"))
      return Invalid("a GET has no body");
    return absl::OkStatus();
  }

  HttpResponse Answer(const httplib::Request& request, const httplib::ContentReader* reader) const {
    return handler_({reader != nullptr, request.path,
                     [&](const std::string& name) { return request.get_header_value(name); },
                     [&](size_t most_bytes) { return ReadBody(*reader, most_bytes); }});
  }

  const Options options_;
  const Handler handler_;
  std::unique_ptr<httplib::Server> server_;
  std::thread thread_;
  int socket_ = -1;
  int port_ = 0;
};

}  // namespace

HttpResponse HttpError(const absl::Status& failure) {
  const nlohmann::json body = {{"error", std::string(failure.message())}};
  HttpResponse response{HttpStatus(failure.code()),
                        body.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace) + "\n",
                        "application/json"};
  if (absl::IsUnauthenticated(failure)) response.headers = {{"WWW-Authenticate", "Bearer"}};
  return response;
}

absl::StatusOr<std::unique_ptr<HttpListener>> HttpListener::Start(Options options,
                                                                  Handler handler) {
  auto listener = std::make_unique<Listener>(std::move(options), std::move(handler));
  RETURN_IF_ERROR(listener->Listen());
  return listener;
}

absl::Status ProbeHttp(const std::string& address, const std::string& path) {
  const std::optional<Address> parsed = ParseAddress(address);
  if (!parsed) return Invalid(Quoted(address), " is not HOST:PORT");
  httplib::Client client(parsed->host, parsed->port);
  client.set_connection_timeout(5);
  const httplib::Result result = client.Get(path);
  if (result && result->status == 200) return absl::OkStatus();
  return absl::UnavailableError(result ? absl::StrCat(address, path, " answers ", result->status)
                                       : absl::StrCat("no server answers at ", address));
}

}  // namespace learnd
