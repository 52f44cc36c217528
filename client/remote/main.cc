// archmux-remote: serves one user's launchers, with one thread per connection, until its idle timeout.
#include <fmt/core.h>
#include <malloc.h>
#include <poll.h>
#include <sys/resource.h>
#include <sys/socket.h>

#include <future>

#include "client/ipc/remote_client.h"
#include "client/remote/request_handler.h"
#include "proto/endpoint.h"
#include "proto/framing.h"

namespace archmux::remote {
namespace {

using namespace std::chrono_literals;

constexpr std::chrono::milliseconds kIdleTimeout = 10min;
constexpr int kUsageError = 2;
constexpr std::string_view kHelp = R"(Usage: archmux-remote --help | --version

Holds the connection to a Remote Execution API server, and your credentials. archmux starts it
on demand. It exits after ten idle minutes, or at archmuxctl stop. archmuxctl doctor checks it.

Environment:
  ARCHMUX_REMOTE=grpcs://HOST:PORT    Server address; grpc:// disables TLS
  ARCHMUX_REMOTE_WRITE=1              Also write to the shared cache (default: read only)
  ARCHMUX_REMOTE_JOBS=N               Maximum concurrent remote steps; 0 disables them (default: 64)
  ARCHMUX_REMOTE_INSTANCE=NAME        The instance name
  ARCHMUX_REMOTE_PLATFORM=NAME=VALUE  Comma-separated platform properties
  ARCHMUX_REMOTE_CA=FILE              Trusted CA certificates (default: the system's)
  ARCHMUX_REMOTE_CERT=FILE            A client certificate, with its key in ARCHMUX_REMOTE_KEY=FILE
  ARCHMUX_REMOTE_HEADERS_FILE=FILE    Request headers, such as Authorization: Bearer TOKEN
  ARCHMUX_REMOTE_TIMEOUT=SECONDS      Timeout for each response (default: 3)
)";

class HelperServer {
 public:
  HelperServer() {
    try {
      handler_.emplace(Config::read_environment(), breaker_);
    } catch (const std::runtime_error& error) {
      config_error_ = error.what();
      breaker_.record_failure(std::nullopt, config_error_);
    }
  }

  // The launcher that starts this process passes the listening socket as standard input.
  [[noreturn]] void serve() {
    for (;;) {
      pollfd listener{STDIN_FILENO, POLLIN, 0};
      if (::poll(&listener, 1, kIdleTimeout.count()) == 0 && connection_count_ == 0) ::_exit(0);
      Fd connection(listener.revents != 0 ? ::accept4(STDIN_FILENO, nullptr, nullptr, SOCK_CLOEXEC) : -1);
      if (!connection) std::this_thread::sleep_for(10ms);
      if (!connection || get_peer_credentials(connection.get()).uid != ::geteuid()) continue;
      ++connection_count_;
      std::thread([this, owned = std::move(connection)] {
        serve_connection(owned);
        --connection_count_;
      }).detach();
    }
  }

 private:
  void serve_connection(const Fd& connection) try {
    Request request;
    FrameReader reader(kMaxRemoteMessageBytes);
    for (std::string buffer(size_t{1} << 16, '\0'); reader.next(request) != FrameReader::Result::kMessage;) {
      ssize_t count = ::recv(connection.get(), buffer.data(), buffer.size(), 0);
      if (count <= 0) return;
      reader.feed({buffer.data(), static_cast<size_t>(count)});
    }
    if (request.kind() == Request::QUIT) ::_exit(0);
    RequestContext context;
    auto pending = std::async(std::launch::async, [&] { return handle_request(request, context); });
    Response heartbeat;
    heartbeat.set_is_heartbeat(true);
    while (pending.wait_for(1s) != std::future_status::ready) {
      if (!send_all(connection.get(), encode_frame(heartbeat))) context.is_abandoned = true;
    }
    send_all(connection.get(), encode_frame(pending.get()));
  } catch (const std::exception& error) {
    breaker_.record_failure(std::nullopt, error.what());
  }

  Response handle_request(const Request& request, RequestContext& context) {
    Response response = handler_ ? handler_->handle_request(request, context) : Response();
    response.mutable_state()->set_error(handler_ ? breaker_.get_error() : config_error_);
    if (request.kind() == Request::WARNING) response.set_warning(breaker_.take_warning());
    return response;
  }

  CircuitBreaker breaker_;
  std::string config_error_;
  std::optional<RequestHandler> handler_;
  std::atomic<int> connection_count_ = 0;
};

int run(std::string_view option) {
  if (option == "--serve") {
    // A core dump would contain the credentials.
    rlimit no_core{};
    ::setrlimit(RLIMIT_CORE, &no_core);
    ::mallopt(M_ARENA_MAX, 2);
    HelperServer().serve();
  }
  bool is_known = is_any_of(option, {"--help", "-h", "--version"});
  fmt::print(is_known ? stdout : stderr, "{}",
             option == "--version" ? "archmux-remote " ARCHMUX_VERSION "\n" : kHelp);
  return is_known ? 0 : kUsageError;
}

}  // namespace
}  // namespace archmux::remote

int main(int argc, char** argv) try {
  return archmux::remote::run(argc == 2 ? argv[1] : "");
} catch (const std::exception& error) {
  std::fprintf(stderr, "archmux-remote: %s\n", error.what());
  return 1;
}
