#include "server/rpc/spamd_server.h"

#include <sys/stat.h>

#include <asio/generic/stream_protocol.hpp>
#include <asio/io_context.hpp>
#include <asio/ip/network_v6.hpp>
#include <asio/ip/tcp.hpp>
#include <asio/local/stream_protocol.hpp>
#include <asio/post.hpp>
#include <asio/steady_timer.hpp>
#include <set>

#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "proto/address.h"
#include "server/app/names.h"
#include "server/rpc/spamd_protocol.h"

namespace learnd {
namespace {

using Protocol = asio::generic::stream_protocol;
using Clock = asio::steady_timer::clock_type;

constexpr size_t kMostConnections = 900;
constexpr size_t kMostBytesHeld = 256 << 20;  // Of all requests together.
constexpr size_t kLongestHead = 16 << 10;
constexpr size_t kRequestsAtOnce = 32;
constexpr int kIdlePeriodsInAll = 6;  // However steadily a client trickles.
constexpr int kMappedPrefix = 96;

// IPv4 addresses as IPv6 has them, so that one comparison serves both.
asio::ip::address_v6 AsV6(const asio::ip::address& address) {
  return address.is_v6() ? address.to_v6() : make_address_v6(asio::ip::v4_mapped, address.to_v4());
}

absl::StatusOr<asio::ip::network_v6> ParseNetwork(const std::string& text) {
  const std::pair<std::string, std::string> parts = absl::StrSplit(text, absl::MaxSplits('/', 1));
  std::error_code error;
  const asio::ip::address address = asio::ip::make_address(parts.first, error);
  const uint32_t unused = address.is_v4() ? kMappedPrefix : 0;
  uint32_t prefix = 128 - unused;
  if (error || (parts.first != text && !absl::SimpleAtoi(parts.second, &prefix)) ||
      prefix > 128 - unused)
    return Invalid("--spamd-allow takes addresses or networks, such as 10.0.0.0/8, not ",
                   Quoted(text));
  return asio::ip::network_v6(AsV6(address), unused + prefix).canonical();
}

class Connection;

// What the connections share. Only the listener's thread touches `open`.
struct Service {
  MailFilter filter;
  CallMetrics& metrics;
  Clock::duration idle;
  ThreadPool pool{kRequestsAtOnce};
  std::atomic<size_t> bytes_held = 0;
  std::set<std::shared_ptr<Connection>> open;
};

// One request and its reply. All but Answer runs on the listener's thread, so a client that
// stalls holds no thread.
class Connection : public std::enable_shared_from_this<Connection> {
 public:
  Connection(Service& service, Protocol::socket socket)
      : service_(service), socket_(std::move(socket)), timer_(socket_.get_executor()) {}
  ~Connection() { service_.bytes_held -= bytes_held_; }

  void Start(const absl::Status& admission) {
    service_.open.insert(shared_from_this());
    if (!admission.ok()) return Reply(admission);
    Read();
  }

  void Drain() {
    if (stage_ == Stage::kReading) Reply(absl::UnavailableError("the server is stopping"));
    lingers_ = false;
    if (stage_ == Stage::kLingering) Close();
  }

 private:
  enum class Stage : uint8_t { kReading, kAnswering, kWriting, kLingering, kClosed };

  void RestartTimer() {
    timer_.expires_at(std::min(Clock::now() + service_.idle, deadline_));
    timer_.async_wait([this, self = shared_from_this()](std::error_code cancelled) {
      if (cancelled || timer_.expiry() > Clock::now() || stage_ == Stage::kAnswering) return;
      if (stage_ != Stage::kReading) return Close();
      Reply(absl::DeadlineExceededError("the request did not arrive in time"));
    });
  }

  // Goes on after the reply, discarding, since closing with bytes unread could lose the reply.
  void Read() {
    if (stage_ == Stage::kReading) RestartTimer();
    reading_ = true;
    socket_.async_read_some(asio::buffer(chunk_), [this, self = shared_from_this()](
                                                      std::error_code ended, size_t size) {
      reading_ = false;
      if (stage_ == Stage::kReading) {
        const absl::StatusOr<bool> whole = Receive({chunk_.data(), size}, static_cast<bool>(ended));
        if (!whole.ok()) return Reply(whole.status());
        return *whole ? Dispatch() : Read();
      }
      if (stage_ != Stage::kLingering) return;
      return ended ? Close() : Read();
    });
  }

  absl::Status Reserve(size_t bytes) {
    bytes_held_ += bytes;
    if ((service_.bytes_held += bytes) <= kMostBytesHeld) return absl::OkStatus();
    return absl::ResourceExhaustedError("too many large messages are arriving at once");
  }

  // Whether the request is now whole.
  absl::StatusOr<bool> Receive(absl::string_view bytes, bool ended) {
    RETURN_IF_ERROR(Reserve(bytes.size()));
    input_.append(bytes.data(), bytes.size());
    if (!head_ended_) RETURN_IF_ERROR(ParseHead());
    const size_t length = head_ended_ ? request_->length.value_or(SIZE_MAX) : SIZE_MAX;
    if (input_.size() > length) input_.resize(length);
    if (input_.size() > kLargestMessage) return MessageTooLarge();
    if (request_ && !request_->has_message()) return true;
    if (input_.size() == length || (ended && head_ended_ && !request_->length)) return true;
    if (ended) return SpamdProtocolError("the request ended early");
    return false;
  }

  absl::Status ParseHead() {
    absl::string_view rest = input_;
    for (size_t end = 0; !head_ended_ && (end = rest.find('\n')) != absl::string_view::npos;) {
      const absl::string_view line = absl::StripSuffix(rest.substr(0, end), "\r");
      rest.remove_prefix(end + 1);
      head_bytes_ += end + 1;
      if (head_bytes_ > kLongestHead) break;
      if (!request_) {
        ASSIGN_OR_RETURN(request_, ParseSpamdVerb(line));
      } else if (head_ended_ = line.empty(); !head_ended_) {
        RETURN_IF_ERROR(ParseSpamdHeader(line, *request_));
      }
    }
    input_.erase(0, input_.size() - rest.size());
    if (head_ended_ || head_bytes_ + input_.size() <= kLongestHead) return absl::OkStatus();
    return SpamdProtocolError("the request's headers are too long");
  }

  void Dispatch() {
    stage_ = Stage::kAnswering;
    const auto busy =
        asio::prefer(socket_.get_executor(), asio::execution::outstanding_work.tracked);
    service_.pool.Post([self = shared_from_this(), busy]() mutable {
      absl::StatusOr<std::string> reply = self->Answer();
      asio::post(busy, [self = std::move(self), reply = std::move(reply)]() mutable {
        self->Reply(std::move(reply));
      });
    });
  }

  absl::StatusOr<std::string> Answer() {
    const Stopwatch stopwatch;
    if (request_->compressed && request_->has_message()) {
      ASSIGN_OR_RETURN(input_, Inflate(input_, [this](size_t bytes) { return Reserve(bytes); }));
    }
    absl::StatusOr<std::string> reply = AnswerSpamd(service_.filter, *request_, std::move(input_));
    service_.metrics.Answered(stopwatch.Seconds());
    return reply;
  }

  void Reply(absl::StatusOr<std::string> reply) {
    service_.metrics.Ended(reply.status().code());
    std::string().swap(input_);
    if (!reply.ok()) service_.bytes_held -= std::exchange(bytes_held_, 0);
    output_ = reply.ok() ? *std::move(reply) : SpamdError(reply.status());
    stage_ = Stage::kWriting;
    deadline_ = Clock::now() + kIdlePeriodsInAll * service_.idle;
    Write(0);
  }

  void Write(size_t done) {
    RestartTimer();
    if (done == output_.size()) return Linger();
    socket_.async_write_some(
        asio::buffer(output_) + done,
        [this, self = shared_from_this(), done](std::error_code failed, size_t size) {
          if (failed || stage_ == Stage::kClosed) return Close();
          Write(done + size);
        });
  }

  void Linger() {
    if (!lingers_) return Close();
    stage_ = Stage::kLingering;
    std::error_code ignored;
    socket_.shutdown(Protocol::socket::shutdown_send, ignored);
    if (!reading_) Read();
  }

  void Close() {
    stage_ = Stage::kClosed;
    std::error_code ignored;
    socket_.close(ignored);
    timer_.cancel();
    service_.open.erase(shared_from_this());
  }

  Service& service_;
  Protocol::socket socket_;
  asio::steady_timer timer_;
  Clock::time_point deadline_ = Clock::now() + kIdlePeriodsInAll * service_.idle;
  Stage stage_ = Stage::kReading;
  bool reading_ = false;
  bool lingers_ = true;
  std::optional<SpamdRequest> request_;
  bool head_ended_ = false;
  size_t head_bytes_ = 0;
  size_t bytes_held_ = 0;
  std::string input_;
  std::string output_;
  std::array<char, 16 << 10> chunk_;
};

class Listener final : public SpamdServer {
 public:
  Listener(App& app, const SpamdOptions& options)
      : service_{{app, options.model},
                 app.telemetry().Call("spamd"),
                 std::chrono::duration_cast<Clock::duration>(
                     std::chrono::duration<double>(options.idle_seconds))} {}

  ~Listener() override {
    if (!thread_.joinable()) return;
    asio::post(io_, [this] {
      acceptor_.close();
      pause_.cancel();
      for (const auto& connection : std::set(service_.open)) connection->Drain();
    });
    thread_.join();
    service_.pool.Stop();
    if (!socket_path_.empty()) unlink(socket_path_.c_str());
  }

  absl::Status Listen(const SpamdOptions& options) {
    for (const std::string& text : options.allowed) {
      ASSIGN_OR_RETURN(allowed_.emplace_back(), ParseNetwork(text));
    }
    absl::string_view path = options.listen;
    const bool local = absl::ConsumePrefix(&path, "unix:") || absl::StartsWith(path, "/");
    // Asio reports these failures by throwing.
    try {
      RETURN_IF_ERROR(local ? BindPath(std::string(path)) : BindPort(options.listen));
    } catch (const std::system_error& failure) {
      return absl::FailedPreconditionError(absl::StrCat("cannot listen on ", options.listen, ": ",
                                                        failure.code().message(),
                                                        "; change --spamd-listen"));
    }
    Accept();
    thread_ = std::thread([this] { io_.run(); });
    return absl::OkStatus();
  }

  std::string address() const override { return address_; }

 private:
  static asio::ip::tcp::endpoint AsTcp(const Protocol::endpoint& generic) {
    asio::ip::tcp::endpoint endpoint;
    std::memcpy(endpoint.data(), generic.data(), std::min(generic.size(), endpoint.capacity()));
    return endpoint;
  }

  absl::Status BindPort(const std::string& text) {
    const std::optional<Address> address = ParseAddress(text);
    if (!address) return Invalid("--spamd-listen takes HOST:PORT or unix:PATH, not ", Quoted(text));
    if (!IsLoopback(text) && allowed_.empty()) {
      return Invalid("--spamd-listen ", text,
                     " reaches beyond this machine, and the protocol has no ",
                     "authentication; list the mail servers' addresses with --spamd-allow");
    }
    const auto found =
        asio::ip::tcp::resolver(io_).resolve(address->host, absl::StrCat(address->port));
    acceptor_ = Acceptor(io_, Protocol::endpoint(found.begin()->endpoint()));
    address_ =
        absl::StrCat(text.substr(0, text.rfind(':') + 1), AsTcp(acceptor_.local_endpoint()).port());
    return absl::OkStatus();
  }

  absl::Status BindPath(const std::string& path) {
    const asio::local::stream_protocol::endpoint endpoint(path);
    // A server that was killed leaves its socket behind, with nobody listening.
    std::error_code error;
    asio::local::stream_protocol::socket(io_).connect(endpoint, error);
    if (error == asio::error::connection_refused && std::filesystem::is_socket(path, error))
      unlink(path.c_str());
    acceptor_ = Acceptor(io_, Protocol::endpoint(endpoint), /*reuse_addr=*/false);
    socket_path_ = path;
    address_ = "unix:" + path;
    if (chmod(path.c_str(), 0660) != 0)
      return absl::ErrnoToStatus(errno, "cannot set the mode of " + path);
    return absl::OkStatus();
  }

  absl::Status Admit() const {
    const auto has_peer = [&](const asio::ip::network_v6& network) {
      const asio::ip::address_v6 peer(AsV6(AsTcp(peer_).address()).to_bytes());
      return asio::ip::network_v6(peer, network.prefix_length()).canonical() == network;
    };
    if (socket_path_.empty() && !allowed_.empty() && std::ranges::none_of(allowed_, has_peer))
      return absl::PermissionDeniedError("this address is not in --spamd-allow");
    if (service_.open.size() >= kMostConnections)
      return absl::ResourceExhaustedError("too many connections");
    return absl::OkStatus();
  }

  void Accept() {
    if (!acceptor_.is_open()) return;
    acceptor_.async_accept(peer_, [this](std::error_code failed, Protocol::socket socket) {
      if (!acceptor_.is_open()) return;
      if (failed) {  // Such as for want of file descriptors.
        pause_.expires_after(std::chrono::milliseconds(100));
        return pause_.async_wait([this](std::error_code /*cancelled*/) { Accept(); });
      }
      const absl::Status admission = Admit();
      const auto connection = std::make_shared<Connection>(service_, std::move(socket));
      connection->Start(admission);
      // One that is refused must not be able to keep a place.
      if (!admission.ok()) connection->Drain();
      Accept();
    });
  }

  using Acceptor = asio::basic_socket_acceptor<Protocol>;

  asio::io_context io_{1};
  Service service_;
  Acceptor acceptor_{io_};
  Protocol::endpoint peer_;
  asio::steady_timer pause_{io_};
  std::vector<asio::ip::network_v6> allowed_;
  std::string address_;
  std::string socket_path_;
  std::thread thread_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<SpamdServer>> SpamdServer::Start(App& app,
                                                                const SpamdOptions& options) {
  RETURN_IF_ERROR(WithContext("--spamd-model", ParseModelRef(options.model).status()));
  auto listener = std::make_unique<Listener>(app, options);
  RETURN_IF_ERROR(listener->Listen(options));
  return listener;
}

}  // namespace learnd
