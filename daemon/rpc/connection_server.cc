#include "daemon/rpc/connection_server.h"

#include <spdlog/spdlog.h>
#include <sys/resource.h>

#include <boost/asio.hpp>

#include "daemon/rpc/completion_token.h"
#include "proto/endpoint.h"
#include "proto/framing.h"
#include "toolchains/expand.h"

namespace archmux {
namespace {

namespace asio = boost::asio;
using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;
using Local = asio::local::stream_protocol;

// HTTP/2 starts with these bytes. As a frame's length they exceed the limit, so no launcher does.
constexpr std::string_view kHttp2Preface = "PRI ";
constexpr size_t kMaxConnectionsPerUser = 16'384;
constexpr size_t kMaxControlPerUser = 64;
constexpr size_t kMaxBytesPerUser = size_t{512} << 20;
// Descriptors reserved for the databases, /proc, HTTP and gRPC.
constexpr size_t kReservedDescriptors = 128;
// Under kReservedDescriptors, since a connection counts towards the limits only after its batch.
constexpr size_t kAcceptBatchSize = 64;
// Longer dry-run output is expanded on another thread, so that it delays no other launcher.
constexpr size_t kMaxInlineListing = size_t{64} << 10;
// A connection whose queued messages take longer than this waits for its next time slice.
constexpr auto kTimeSlice = 100us;
// A launcher sends fewer messages at once, so it never waits, even if the daemon is preempted while serving
// it.
constexpr unsigned kMinMessagesPerSlice = 8;
// A time slice may include a preemption of the whole daemon, which is not the connection's fault.
constexpr auto kMaxChargedTime = 10ms;

// What a connection has used since its backlog began, or since it last waited.
struct TimeSlice {
  Clock::duration busy_time{};
  unsigned message_count = 0;

  bool is_exhausted() const { return busy_time > kTimeSlice && message_count >= kMinMessagesPerSlice; }
};

// One connection's contribution to a total. The total is shared, because suspended coroutines may outlive the
// server.
class QuotaCharge {
 public:
  explicit QuotaCharge(std::shared_ptr<size_t> total, size_t amount = 1) : total_(std::move(total)) {
    set_amount(amount);
  }
  QuotaCharge(const QuotaCharge&) = delete;
  QuotaCharge& operator=(const QuotaCharge&) = delete;
  ~QuotaCharge() { set_amount(0); }

  void set_amount(size_t amount) { *total_ += amount - std::exchange(amount_, amount); }
  size_t get_total() const { return *total_; }

 private:
  std::shared_ptr<size_t> total_;
  size_t amount_ = 0;
};

struct QuotaUsage {
  std::shared_ptr<size_t> connections = std::make_shared<size_t>();
  std::shared_ptr<size_t> control = std::make_shared<size_t>();
  std::shared_ptr<size_t> bytes = std::make_shared<size_t>();
};

// Queues the messages for a launcher, so that one that does not read blocks no other.
class Connection : public std::enable_shared_from_this<Connection> {
 public:
  Connection(Local::socket socket, const QuotaUsage& usage)
      : socket_(std::move(socket)), bytes_(usage.bytes, 0) {}

  Local::socket& get_socket() { return socket_; }

  void send(const ToLauncher& message) {
    if (!socket_.is_open()) return;
    queued_ += encode_frame(message);
    if (writing_.empty()) start_write();
    bytes_.set_amount(queued_.size() + writing_.size());
  }

  void close() {
    boost::system::error_code ignored;
    socket_.close(ignored);  // NOLINT(bugprone-unused-return-value)
  }

 private:
  void start_write() {
    std::exchange(queued_, {}).swap(writing_);
    bytes_.set_amount(writing_.size());
    if (writing_.empty()) return;
    asio::async_write(socket_, asio::buffer(writing_), [self = shared_from_this()](auto error, size_t) {
      if (!error) self->start_write();
    });
  }

  Local::socket socket_;
  QuotaCharge bytes_;
  std::string queued_;
  std::string writing_;
};

size_t get_connection_limit() {
  rlimit limit{};
  ::getrlimit(RLIMIT_NOFILE, &limit);
  return limit.rlim_cur - std::min<size_t>(kReservedDescriptors, limit.rlim_cur / 4 * 3);
}

// gRPC aborts if it cannot open descriptors during its initialization.
bool has_spare_descriptors(int descriptor) {
  std::array<Fd, 16> spares;
  for (Fd& spare : spares) spare = Fd(::dup(descriptor));
  return static_cast<bool>(spares.back());
}

}  // namespace

class ConnectionServer::Impl {
 public:
  Impl(asio::io_context& io, Broker& broker, Counters& counters, Hooks hooks)
      : io_(io), broker_(broker), counters_(counters), hooks_(std::move(hooks)) {}

  void listen(Fd socket) {
    if (acceptor_) acceptor_->close();
    acceptor_ = std::make_shared<Local::acceptor>(io_, Local(), socket.release());
    acceptor_->non_blocking(true);
    asio::co_spawn(io_, accept_connections(acceptor_), [](const std::exception_ptr& error) {
      if (error) std::rethrow_exception(error);
    });
  }

  bool has_control_connections() const { return *global_usage_.control != 0; }

 private:
  asio::awaitable<void> accept_connections(std::shared_ptr<Local::acceptor> acceptor) {
    while (acceptor->is_open()) {
      auto [error, socket] = co_await acceptor->async_accept(kAwait);
      hooks_.on_activity();
      if (!error) {
        asio::co_spawn(io_, route_connection(std::move(socket)), asio::detached);
        accept_pending(*acceptor);
      } else if (acceptor->is_open()) {
        spdlog::warn("cannot accept a connection: {}", error.message());
        asio::steady_timer retry_timer(io_, 200ms);
        co_await retry_timer.async_wait(kAwait);
      }
    }
  }

  // With one connection per iteration of the event loop, a new launcher would wait for as many iterations as
  // there are connections ahead of it.
  void accept_pending(Local::acceptor& acceptor) {
    for (size_t count = 0; count < kAcceptBatchSize; ++count) {
      boost::system::error_code error;
      Local::socket socket = acceptor.accept(error);
      if (error) return;
      asio::co_spawn(io_, route_connection(std::move(socket)), asio::detached);
    }
  }

  asio::awaitable<void> route_connection(Local::socket socket) {
    ucred peer = get_peer_credentials(socket.native_handle());
    QuotaUsage usage = usage_by_user_[peer.uid];
    QuotaCharge user_charge(usage.connections);
    QuotaCharge global_charge(global_usage_.connections);
    size_t limit = get_connection_limit();
    if (global_charge.get_total() > limit ||
        user_charge.get_total() > std::min(kMaxConnectionsPerUser, limit / 4 * 3))
      co_return refuse_connection(socket);
    std::array<char, kHttp2Preface.size()> start{};
    auto [error, size] =
        co_await socket.async_receive(asio::buffer(start), Local::socket::message_peek, kAwait);
    if (error) co_return;
    if (std::string_view(start.data(), size) == kHttp2Preface) {
      co_await forward_to_grpc(std::move(socket), peer.uid, usage);
    } else {
      co_await serve_launcher(std::make_shared<Connection>(std::move(socket), usage), peer, usage);
    }
    hooks_.on_activity();
  }

  void refuse_connection(Local::socket& socket) {
    counters_.add("connections.refused");
    ToLauncher message;
    message.set_unsplit(TOO_MANY_CONNECTIONS);
    std::string bytes = encode_frame(message);
    ::send(socket.native_handle(), bytes.data(), bytes.size(), MSG_DONTWAIT | MSG_NOSIGNAL);
  }

  // gRPC gets a duplicate of the descriptor, so that the original can detect the end of the connection.
  asio::awaitable<void> forward_to_grpc(Local::socket socket, uid_t user, QuotaUsage usage) {
    QuotaCharge user_charge(usage.control);
    QuotaCharge global_charge(global_usage_.control);
    if (user_charge.get_total() > kMaxControlPerUser || !has_spare_descriptors(socket.native_handle()))
      co_return refuse_connection(socket);
    socket.native_non_blocking(true);
    hooks_.on_control_connection(Fd(::dup(socket.native_handle())), user);
    co_await socket.async_wait(Local::socket::wait_error, kAwait);
  }

  asio::awaitable<void> serve_launcher(std::shared_ptr<Connection> connection, ucred peer, QuotaUsage usage) {
    RequestId id = broker_.open_request(peer, std::chrono::steady_clock::now(),
                                        [connection](auto& message) { connection->send(message); });
    try {
      FrameReader reader;
      QuotaCharge bytes(usage.bytes, 0);
      TimeSlice slice;
      for (std::array<char, 8192> buffer{};;) {
        auto [error, size] = co_await connection->get_socket().async_read_some(asio::buffer(buffer), kAwait);
        if (error) break;
        reader.feed({buffer.data(), size});
        co_await dispatch_messages(id, reader, slice);
        if (size < buffer.size()) slice = {};
        bytes.set_amount(reader.bytes_held() + broker_.estimate_memory_usage(id));
        if (bytes.get_total() > kMaxBytesPerUser)
          throw std::runtime_error("the launchers of its user take more than " +
                                   format_size(kMaxBytesPerUser));
      }
    } catch (const std::exception& error) {
      spdlog::warn("dropping a launcher of user {}: {}", peer.uid, error.what());
    }
    connection->close();
    broker_.close_request(id);
  }

  // Connections with a backlog share one schedule, which gives them half of the thread's time in total. So
  // their number does not affect the latency of the others.
  asio::awaitable<void> wait_for_time_slice(Clock::duration busy_time) {
    next_time_slice_ =
        std::max(next_time_slice_, Clock::now()) + 2 * std::min<Clock::duration>(busy_time, kMaxChargedTime);
    asio::steady_timer timer(io_, next_time_slice_);
    co_await timer.async_wait(kAwait);
  }

  asio::awaitable<void> dispatch_messages(RequestId id, FrameReader& reader, TimeSlice& slice) {
    Clock::time_point start = Clock::now();
    for (ToDaemon message;;) {
      FrameReader::Result result = reader.next(message);
      if (result == FrameReader::Result::kIncomplete) co_return;
      if (slice.is_exhausted()) {
        co_await wait_for_time_slice(std::exchange(slice, {}).busy_time);
        start = Clock::now();
      }
      std::optional<OrReason<Plan>> plan;
      if (message.expand().listing().size() > kMaxInlineListing) {
        if (!expansion_thread_) expansion_thread_.emplace(1);
        plan =
            co_await asio::co_spawn(*expansion_thread_, expand_async(message.expand()), asio::use_awaitable);
      }
      if (result == FrameReader::Result::kCorrupt || !broker_.handle_message(id, message, std::move(plan)))
        throw std::runtime_error(fmt::format("it violated protocol {}, or its frame size limit of {}",
                                             kProtocol, format_size(kMaxFrame)));
      Clock::time_point end = Clock::now();
      slice.busy_time += end - std::exchange(start, end);
      ++slice.message_count;
    }
  }

  static asio::awaitable<OrReason<Plan>> expand_async(const Expand& request) {
    co_return expand_listing(request);
  }

  asio::io_context& io_;
  Broker& broker_;
  Counters& counters_;
  Hooks hooks_;
  std::shared_ptr<Local::acceptor> acceptor_;
  Clock::time_point next_time_slice_;
  QuotaUsage global_usage_;
  std::map<uid_t, QuotaUsage> usage_by_user_;
  std::optional<asio::thread_pool> expansion_thread_;
};

ConnectionServer::ConnectionServer(asio::io_context& io, Broker& broker, Counters& counters, Hooks hooks)
    : impl_(std::make_unique<Impl>(io, broker, counters, std::move(hooks))) {}
ConnectionServer::~ConnectionServer() = default;
void ConnectionServer::listen(Fd socket) { impl_->listen(std::move(socket)); }
bool ConnectionServer::has_control_connections() const { return impl_->has_control_connections(); }

}  // namespace archmux
