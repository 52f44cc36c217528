// Serves the gRPC control API on connections that ConnectionServer forwards.
#pragma once

#include <sys/types.h>

#include <functional>
#include <memory>

#include "daemon/broker/broker.h"
#include "daemon/storage/counters.h"
#include "daemon/storage/journal.h"
#include "proto/base/fd.h"

namespace archmux {

class ControlServer {
 public:
  // Calls arrive on gRPC's threads. `post` runs a function on the main thread, which alone may use the other
  // members.
  struct Dependencies {
    Broker& broker;
    Counters& counters;
    Journal& journal;
    std::function<void(control::Status&)> fill_http_status;
    std::function<void()> stop;
    std::function<void(std::function<void()>)> post;
  };

  explicit ControlServer(Dependencies daemon);
  ~ControlServer();

  void adopt_connection(Fd connection, uid_t user);

 private:
  class Service;
  std::unique_ptr<Service> service_;
};

}  // namespace archmux
