#include "daemon/server.h"

#include <malloc.h>
#include <spdlog/spdlog.h>
#include <systemd/sd-daemon.h>

#include <boost/asio/co_spawn.hpp>
#include <boost/asio/detached.hpp>
#include <boost/asio/io_context.hpp>
#include <boost/asio/local/stream_protocol.hpp>
#include <boost/asio/signal_set.hpp>
#include <boost/asio/steady_timer.hpp>
#include <boost/asio/write.hpp>

#include "daemon/broker/broker.h"
#include "daemon/dashboard_files.h"
#include "daemon/rpc/completion_token.h"
#include "daemon/rpc/connection_server.h"
#include "daemon/rpc/control_server.h"
#include "daemon/rpc/http_server.h"
#include "daemon/telemetry/recorder.h"
#include "proto/endpoint.h"
#include "proto/framing.h"

namespace archmux {
namespace {

namespace asio = boost::asio;
using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

// The end of foreign load is detected within two intervals.
constexpr auto kSampleInterval = 200ms;
// After this long without a connection, the host is sampled only once a second.
constexpr auto kIdleThreshold = 10s;

class Server {
 public:
  Server(const ConfigSources& sources, const Config& config, SocketFile& socket,
         const std::string& state_directory)
      : sources_(sources),
        config_(config),
        socket_file_(socket),

        counters_(state_directory + "/state.sqlite"),
        history_(state_directory + "/history.sqlite"),
        journal_(state_directory + "/journal.sqlite"),
        broker_(config.budget, counters_, history_, recorder_),
        connection_server_(io_, broker_, counters_,
                           {[this] { record_activity(); },
                            [this](Fd connection, uid_t user) {
                              get_control_server().adopt_connection(std::move(connection), user);
                            }}) {}

  void run() {
    sigset_t no_signals{};
    ::sigprocmask(SIG_SETMASK, &no_signals, nullptr);
    // An HTTP error is fatal only in a manual start. Otherwise nobody would see it, and builds still need the
    // daemon.
    if (!socket_file_.is_socket_activated() && config_.idle_exit == 0s) http_ = open_http(config_.http);
    retry_http();
    auto rethrow = [](const std::exception_ptr& error) {
      if (error) std::rethrow_exception(error);
    };
    connection_server_.listen(socket_file_.release_listener());
    asio::co_spawn(io_, run_maintenance(), rethrow);
    asio::co_spawn(io_, sample_host(), rethrow);
    asio::co_spawn(io_, handle_signals(), rethrow);
    spdlog::info("archmuxd {} serves {} with {} slots and {} MiB", ARCHMUX_VERSION,
                 escape_unprintable(socket_file_.get_path()), config_.budget.limits.slots,
                 config_.budget.limits.memory >> 20);
    ::sd_notify(0, "READY=1");
    io_.run();
  }

 private:
  // Launchers with a compile in progress finish without the daemon. The others connect to the next one.
  void stop() {
    spdlog::info("stopping");
    ::sd_notify(0, "STOPPING=1");
    save_state();
    http_.reset();
    socket_file_.release_path();
    io_.stop();
  }

  Clock::duration get_idle_time() const {
    return broker_.is_idle() && !connection_server_.has_control_connections() ? Clock::now() - last_active_
                                                                              : 0s;
  }
  bool is_idle() const { return get_idle_time() >= kIdleThreshold; }

  void save_state() {
    counters_.save();
    history_.save();
    journal_.save();
  }

  std::unique_ptr<HttpServer> open_http(const HttpAddress& address) {
    if (address.host.empty()) return nullptr;
    auto server = std::make_unique<HttpServer>(io_, address,
                                               [this](std::string_view path) { return render_page(path); });
    spdlog::info("the dashboard is at http://{}/", server->get_address());
    return server;
  }

  void retry_http() try {
    if (!http_) http_ = open_http(config_.http);
    http_error_.clear();
  } catch (const std::runtime_error& error) {
    if (std::exchange(http_error_, error.what()) != error.what()) spdlog::error("{}", error.what());
  }

  std::optional<HttpServer::Page> render_page(std::string_view path) {
    if (path == "/metrics")
      return {{"text/plain; version=0.0.4", metrics_.render_text(broker_, counters_.read())}};
    if (path == "/state.json")
      return {{"application/json", timeline_.render_json(broker_, counters_.read(), Clock::now())}};
    if (path == "/") return {{"text/html; charset=utf-8", kIndexHtml}};
    if (path == "/dashboard.css") return {{"text/css", kDashboardCss}};
    if (path == "/dashboard.js") return {{"text/javascript; charset=utf-8", kDashboardJs}};
    return std::nullopt;
  }

  void reload_config() try {
    Config new_config = sources_.load();
    // The same port can be bound on another address only after the current listener is closed.
    if (new_config.http != config_.http && new_config.http.port == config_.http.port) http_.reset();
    if (new_config.http != config_.http) http_ = open_http(new_config.http);
    if (new_config.socket != config_.socket || new_config.state_directory != config_.state_directory)
      spdlog::warn("a change to socket or state-dir requires a restart");
    config_ = new_config;
    broker_.set_budget(config_.budget);
    spdlog::info("reloaded, with {} slots and {} MiB", config_.budget.limits.slots,
                 config_.budget.limits.memory >> 20);
  } catch (const std::runtime_error& error) {
    spdlog::error("{}; the old settings stay", error.what());
  }

  asio::awaitable<void> handle_signals() {
    for (;;) {
      int signal = co_await signals_.async_wait(asio::use_awaitable);
      if (signal != SIGHUP) break;
      ::sd_notify(0, "RELOADING=1");
      reload_config();
      ::sd_notify(0, "READY=1");
    }
    stop();
  }

  asio::awaitable<void> sleep_for(Clock::duration duration) {
    asio::steady_timer timer(io_, duration);
    co_await timer.async_wait(asio::use_awaitable);
  }

  asio::awaitable<void> run_maintenance() {
    for (bool was_busy = false;;) {
      co_await sleep_for(1s);
      save_state();
      retry_http();
      if (::sd_watchdog_enabled(0, nullptr) > 0) ::sd_notify(0, "WATCHDOG=1");
      if (std::exchange(was_busy, !is_idle()) && is_idle()) {
        // gRPC's threads wake up even with nothing to do.
        control_.reset();
        ::malloc_trim(0);
      }
      if (config_.idle_exit != 0s && get_idle_time() >= config_.idle_exit) stop();
    }
  }

  asio::awaitable<void> sample_host() {
    for (;;) {
      sample_timer_.expires_after(is_idle() ? 5 * kSampleInterval : kSampleInterval);
      auto [was_cancelled] = co_await sample_timer_.async_wait(kAwait);
      if (was_cancelled) continue;
      restore_socket();
      if (broker_.is_drained(Clock::now())) stop();
      broker_.apply_sample(monitor_.take_sample(broker_.list_launchers_to_sample()), Clock::now());
      timeline_.add_sample(broker_, Clock::now());
    }
  }

  void record_activity() {
    if (is_idle()) sample_timer_.cancel();
    last_active_ = Clock::now();
  }

  // A cleaner of temporary files, or the end of a login, may have removed the socket.
  void restore_socket() try {
    if (!socket_file_.is_unlinked()) return;
    socket_file_.claim_path();
    connection_server_.listen(socket_file_.release_listener());
    spdlog::warn("{} was removed, and has been recreated", escape_unprintable(socket_file_.get_path()));
  } catch (const SocketFile::PathInUse& error) {
    if (!broker_.is_idle()) return;
    spdlog::warn("the socket was removed, and {}", error.what());
    stop();
  } catch (const std::runtime_error& error) {
    spdlog::debug("the socket was removed: {}", error.what());
  }

  // Starts the server on first use, since many daemons never receive a control call.
  ControlServer& get_control_server() {
    if (!control_) {
      control_.emplace(ControlServer::Dependencies{broker_, counters_, journal_,
                                                   [this](control::Status& status) {
                                                     status.set_http(http_ ? http_->get_address() : "");
                                                     status.set_http_error(http_error_);
                                                   },
                                                   [this] { stop(); },
                                                   [this](auto task) { asio::post(io_, std::move(task)); }});
    }
    return *control_;
  }

  const ConfigSources& sources_;
  Config config_;
  asio::io_context io_;
  asio::signal_set signals_{io_, SIGINT, SIGTERM, SIGHUP};
  SocketFile& socket_file_;
  std::unique_ptr<HttpServer> http_;
  std::string http_error_;
  Counters counters_;
  History history_;
  Journal journal_;
  Metrics metrics_;
  Timeline timeline_;
  Recorder recorder_{journal_, metrics_, timeline_};
  HostMonitor monitor_;
  Broker broker_;
  ConnectionServer connection_server_;
  asio::steady_timer sample_timer_{io_};
  std::optional<ControlServer> control_;
  Clock::time_point last_active_ = Clock::now();
};

}  // namespace

void run_server(const ConfigSources& sources, const Config& config, SocketFile& socket,
                const std::string& state_directory) {
  Server(sources, config, socket, state_directory).run();
}

}  // namespace archmux
