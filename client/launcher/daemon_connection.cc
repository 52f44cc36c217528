#include "client/launcher/daemon_connection.h"

#include <sys/socket.h>

#include <array>
#include <random>

#include "client/process/signals.h"
#include "proto/endpoint.h"

namespace archmux {
namespace {

using namespace std::chrono_literals;

// After this much silence the daemon is pinged, and after twice as much it counts as unresponsive.
constexpr auto kHeartbeatTimeout = 3000ms;
// How long a waiting request waits for the daemon to restart.
constexpr auto kRestartTimeout = 1500ms;
// Bounded, because a daemon with another protocol version closes every connection.
constexpr int kMaxReconnects = 3;
// How long a new launcher waits for a daemon that another launcher has found unresponsive.
constexpr auto kProbeTimeout = 100ms;
// Running launchers probe for a daemon once a second, and read its response a second later.
constexpr auto kPeerRejoinTimeout = 2500ms;
// The range of the exponential backoff between attempts to take a slot without a daemon.
constexpr auto kMinRetryInterval = 10ms;
constexpr auto kMaxRetryInterval = 200ms;

// Returns 0.5 to 1.5 times `delay`, so that a host's launchers do not all retry at once.
std::chrono::milliseconds add_jitter(std::chrono::milliseconds delay) {
  return delay / 2 + std::chrono::milliseconds(std::random_device()() % delay.count());
}

}  // namespace

DaemonConnection::DaemonConnection(Hello hello, IfAbsent if_absent)
    : is_enabled_(true),
      record_(DaemonRecord::locate()),
      lease_(record_.get_lease_path()),
      hello_(std::move(hello)),
      if_absent_(if_absent) {
  hello_.set_protocol(kProtocol);
  if (record_.is_unresponsive()) {
    probe_unresponsive_daemon();
  } else {
    connect(if_absent);
  }
  if (is_connected()) remaining_reconnects_ = kMaxReconnects;
}

// The connection stays open after the timeout, so `rejoin` sees a later reply.
void DaemonConnection::probe_unresponsive_daemon() {
  if (!connect(if_absent_, SOCK_NONBLOCK)) return;
  is_probing_ = true;
  send_ping();
  wait_for_events({{socket_.get(), POLLIN, 0}}, kProbeTimeout);
  try_rejoin();
}

bool DaemonConnection::connect(IfAbsent if_absent, int flags) {
  auto socket = connect_to_daemon(if_absent, flags);
  if (!socket) {
    disconnect();
    return false;
  }
  socket_ = std::move(*socket);
  reader_ = FrameReader();
  last_activity_time_ = Clock::now();
  has_pending_ping_ = false;
  ToDaemon message;
  *message.mutable_hello() = hello_;
  // The Hello is sent together with the next message, so that the daemon wakes up only once.
  unsent_hello_ = encode_frame(message);
  return true;
}

void DaemonConnection::disconnect() {
  // Forked children hold copies of the descriptor, so close() alone would leave the request's slots
  // allocated.
  if (socket_) ::shutdown(socket_.get(), SHUT_RDWR);
  // A daemon that refuses this user's connections would only refuse the declaration too.
  lease_.set_declared(disconnect_reason_ == TOO_MANY_CONNECTIONS);
  socket_.reset();
  is_probing_ = false;
  next_probe_time_ = Clock::now() + add_jitter(400ms);
  // Another daemon would assign this id to a different request.
  hello_.clear_parent_request();
}

bool DaemonConnection::reconnect() {
  if (remaining_reconnects_-- <= 0) return false;
  for (auto deadline = Clock::now() + kRestartTimeout; !connect(if_absent_);) {
    if (Clock::now() >= deadline) {
      remaining_reconnects_ = 0;
      return false;
    }
    wait_for_events({}, add_jitter(100ms));
  }
  return true;
}

bool DaemonConnection::try_rejoin() {
  if (!socket_ && Clock::now() >= next_probe_time_ && connect(IfAbsent::kNeverWait)) {
    is_probing_ = true;
    send_ping();
  }
  auto response = is_probing_ ? read_message() : std::nullopt;
  if (!response) return false;
  is_probing_ = has_pending_ping_ = false;
  record_.set_unresponsive(false);
  if (!response->has_pong()) {
    disconnect();
    return false;
  }
  lease_.set_declared(true);
  disconnect_reason_ = NO_DAEMON;
  retry_interval_ = 0ms;
  return true;
}

void DaemonConnection::send_message(const ToDaemon& message) {
  if (!socket_ || (is_probing_ && !message.has_ping())) return;
  // After EPIPE the socket stays open, because the daemon may have sent a reason before it disconnected.
  if (send_all(socket_.get(), std::exchange(unsent_hello_, {}) + encode_frame(message)) || errno == EPIPE)
    return;
  errno == EAGAIN ? handle_timeout() : disconnect();
}

std::optional<ToLauncher> DaemonConnection::read_message() {
  std::array<char, 16384> buffer;
  for (ToLauncher message; socket_;) {
    FrameReader::Result result = reader_.next(message);
    if (result == FrameReader::Result::kMessage) return message;
    if (result == FrameReader::Result::kCorrupt) remaining_reconnects_ = 0;
    ssize_t count = result == FrameReader::Result::kCorrupt
                        ? 0
                        : ::recv(socket_.get(), buffer.data(), buffer.size(), MSG_DONTWAIT);
    if (count < 0 && errno == EAGAIN) break;
    if (count <= 0) {
      disconnect();
      break;
    }
    reader_.feed({buffer.data(), static_cast<size_t>(count)});
    last_activity_time_ = Clock::now();
    has_pending_ping_ = false;
  }
  return std::nullopt;
}

std::optional<ToLauncher> DaemonConnection::poll_message() {
  while (auto message = is_connected() ? read_message() : std::nullopt) {
    if (!message->has_pong()) return message;
  }
  if (is_connected()) check_heartbeat();
  lease_.renew();
  return std::nullopt;
}

void DaemonConnection::send_ping() {
  ToDaemon message;
  message.mutable_ping();
  send_message(message);
  last_activity_time_ = Clock::now();
  has_pending_ping_ = true;
}

void DaemonConnection::check_heartbeat() {
  if (Clock::now() - last_activity_time_ < kHeartbeatTimeout) return;
  has_pending_ping_ || record_.is_unresponsive() ? handle_timeout() : send_ping();
}

void DaemonConnection::handle_timeout() {
  record_.set_unresponsive(true);
  remaining_reconnects_ = 0;
  disconnect();
}

void DaemonConnection::wait_for_activity(std::vector<pollfd> descriptors) {
  descriptors.push_back({socket_.get(), POLLIN, 0});
  Clock::time_point deadline = socket_ ? last_activity_time_ + kHeartbeatTimeout : next_probe_time_;
  auto remaining_time = std::chrono::ceil<std::chrono::milliseconds>(deadline - Clock::now());
  auto timeout = is_probing_ ? kHeartbeatTimeout : std::clamp(remaining_time, 0ms, kHeartbeatTimeout);
  if (retry_interval_ != 0ms) timeout = std::min(timeout, add_jitter(retry_interval_));
  wait_for_events(std::move(descriptors), timeout);
}

std::optional<ToLauncher> DaemonConnection::receive_message() {
  for (;;) {
    auto message = poll_message();
    if (message || !is_connected()) return message;
    wait_for_activity({});
  }
}

std::optional<Acquired> DaemonConnection::acquire_slots(const Acquire& request) {
  if (!is_enabled_) return std::nullopt;
  is_whole_command_ = request.whole_command();
  lease_.set_slot_count(0);
  for (;;) {
    if (auto acquired = acquire_from_daemon(request)) {
      lease_.set_declared(true);
      lease_.set_slot_count(std::max(acquired->slots(), 1U));
      record_.set_host_slots(acquired->host_slots());
      return acquired;
    }
    do {
      if (try_acquire_without_daemon(1 + request.extra_slots())) return std::nullopt;
      wait_for_activity({});
    } while (!try_rejoin());
  }
}

bool DaemonConnection::try_acquire_without_daemon(unsigned requested_count) {
  lease_.set_declared(disconnect_reason_ == TOO_MANY_CONNECTIONS);
  bool is_acquired = lease_.try_acquire(requested_count, get_fallback_slot_limit());
  retry_interval_ = is_acquired ? 0ms : std::clamp(2 * retry_interval_, kMinRetryInterval, kMaxRetryInterval);
  return is_acquired;
}

unsigned DaemonConnection::get_fallback_slot_limit() const {
  unsigned usable_cpus = std::max(hello_.resource_limits().cpus(), 1U);
  unsigned host_slots = record_.get_host_slots().value_or(usable_cpus);
  bool is_confined = usable_cpus < ::sysconf(_SC_NPROCESSORS_ONLN);
  return is_confined ? std::min(host_slots, usable_cpus) : host_slots;
}

// Until the peers have declared their slots, a daemon that has just started or resumed would grant them
// again.
void DaemonConnection::wait_for_peers_to_rejoin() {
  auto deadline = Clock::now() + kPeerRejoinTimeout;
  while (is_connected() && lease_.has_undeclared_peer() && Clock::now() < deadline)
    wait_for_events({}, add_jitter(kMaxRetryInterval));
}

std::optional<Acquired> DaemonConnection::acquire_from_daemon(const Acquire& request) {
  ToDaemon message;
  *message.mutable_acquire() = request;
  do {
    wait_for_peers_to_rejoin();
    last_activity_time_ = Clock::now();
    send_message(message);
    // Skips grants that were still in transit when the previous plan finished.
    while (auto reply = receive_message()) {
      if (!reply->has_acquired() && reply->unsplit() != TOO_MANY_CONNECTIONS) continue;
      remaining_reconnects_ = 0;
      if (reply->has_acquired()) return reply->acquired();
      disconnect_reason_ = reply->unsplit();
      disconnect();
    }
  } while (reconnect());
  return std::nullopt;
}

void DaemonConnection::run_heartbeat() {
  while (poll_message()) {
  }
  if (!try_rejoin()) return;
  ToDaemon message;
  Acquire& declaration = *message.mutable_acquire();
  declaration.set_whole_command(is_whole_command_);
  declaration.set_is_running(true);
  declaration.set_extra_slots(std::max(get_slot_count(), 1U) - 1);
  send_message(message);
}

void DaemonConnection::acquire_for_command() {
  Acquire request;
  request.set_whole_command(true);
  acquire_slots(request);
}

}  // namespace archmux
