// Accepts and serves the connections on the daemon's socket. Each user has a quota of connections and of
// memory, and no connection can block the daemon.
#pragma once

#include <functional>
#include <memory>

#include "daemon/broker/broker.h"
#include "proto/base/fd.h"

namespace boost::asio {
class io_context;  // NOLINT(readability-identifier-naming)
}

namespace archmux {

class ConnectionServer {
 public:
  struct Hooks {
    // Called when a connection opens or closes.
    std::function<void()> on_activity;
    // Takes ownership of a connection to the control API.
    std::function<void(Fd, uid_t)> on_control_connection;
  };

  ConnectionServer(boost::asio::io_context& io, Broker& broker, Counters& counters, Hooks hooks);
  ~ConnectionServer();

  // Accepts connections on `socket`, and closes the previous listening socket.
  void listen(Fd socket);
  bool has_control_connections() const;

 private:
  class Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace archmux
