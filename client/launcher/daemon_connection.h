// One request's connection to the daemon. Any error or timeout disconnects it until it reaches a daemon
// again. While disconnected, it takes the slots that the leases of other launchers leave free.
#pragma once

#include <poll.h>

#include <chrono>
#include <optional>
#include <vector>

#include "client/ipc/daemon_socket.h"
#include "client/launcher/daemon_record.h"
#include "client/launcher/slot_lease.h"
#include "proto/base/fd.h"
#include "proto/framing.h"
#include "proto/wire.pb.h"

namespace archmux {

class DaemonConnection {
 public:
  // A disabled connection, which never connects.
  DaemonConnection() = default;
  DaemonConnection(Hello hello, IfAbsent if_absent);

  bool is_connected() const { return socket_ && !is_probing_; }
  Reason get_disconnect_reason() const { return disconnect_reason_; }
  void disconnect();

  void send_message(const ToDaemon& message);
  // Returns the next message, or nullopt if none has arrived. Does not block.
  std::optional<ToLauncher> poll_message();
  // Blocks until the socket or one of `descriptors` is ready, or until the next probe is due.
  void wait_for_activity(std::vector<pollfd> descriptors);
  // Blocks until the next message arrives. Returns nullopt if the connection is lost first.
  std::optional<ToLauncher> receive_message();
  // Probes for a daemon while disconnected, without blocking. Returns true once one has responded; the caller
  // must then declare its running steps.
  bool try_rejoin();

  // Releases the request's slots, and waits for a new one. Returns nullopt if no daemon granted it. A request
  // that has not started yet reconnects if the daemon exits.
  std::optional<Acquired> acquire_slots(const Acquire& request = {});
  // Acquires one slot for an unsplit, single-threaded command.
  void acquire_for_command();
  // Renews the lease of the slots from `acquire_slots`, and declares them to a daemon that has reappeared.
  // Call it about once a second while they are in use.
  void run_heartbeat();
  // While disconnected, takes up to `requested_count` slots without blocking. After a failure, the next
  // `wait` returns when it is time to retry.
  bool try_acquire_without_daemon(unsigned requested_count);

  // The number of slots that the request uses. `acquire_slots` also sets it, unless the connection is
  // disabled.
  unsigned get_slot_count() const { return lease_.get_slot_count(); }
  void set_slot_count(unsigned slot_count) { lease_.set_slot_count(slot_count); }

 private:
  using Clock = std::chrono::steady_clock;

  bool connect(IfAbsent if_absent, int flags = 0);
  void probe_unresponsive_daemon();
  void handle_timeout();
  void wait_for_peers_to_rejoin();
  std::optional<Acquired> acquire_from_daemon(const Acquire& request);
  unsigned get_fallback_slot_limit() const;
  bool reconnect();
  std::optional<ToLauncher> read_message();
  void send_ping();
  void check_heartbeat();

  bool is_enabled_ = false;
  DaemonRecord record_;
  SlotLease lease_;
  bool is_whole_command_ = false;
  // Zero unless the last `try_acquire_without_daemon` failed.
  std::chrono::milliseconds retry_interval_{};
  Fd socket_;
  Hello hello_;
  IfAbsent if_absent_ = IfAbsent::kFail;
  int remaining_reconnects_ = 0;
  Reason disconnect_reason_ = NO_DAEMON;
  FrameReader reader_;
  std::string unsent_hello_;
  Clock::time_point last_activity_time_ = Clock::now();
  bool has_pending_ping_ = false;
  // Whether the socket is connected to a daemon that has not responded to the probe yet.
  bool is_probing_ = false;
  Clock::time_point next_probe_time_ = Clock::time_point::max();
};

}  // namespace archmux
