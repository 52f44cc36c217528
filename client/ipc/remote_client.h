// The client of archmux-remote, the helper process that holds the server connection and the credentials. One
// helper is started on demand for each user and each set of ARCHMUX_REMOTE variables.
#pragma once

#include <functional>
#include <optional>

#include "client/process/environment.h"
#include "proto/remote.pb.h"

namespace archmux {

// The maximum size in bytes of a request or response. A step with larger files runs locally.
inline constexpr size_t kMaxRemoteMessageBytes = size_t{1} << 30;

class RemoteClient {
 public:
  // Returns nullopt unless `environment` sets ARCHMUX_REMOTE. Does not connect yet.
  static std::optional<RemoteClient> create(const Environment& environment);
  // Stops all of this user's helper processes.
  static void stop_all();

  // Returns the operations that the server permits. The first call sends a request; each response updates it.
  const remote::State& get_state();

  // `look_up` and `execute` return nullopt after a miss or any failure.
  std::optional<cache::Result> look_up(remote::Task task);
  // Calls `heartbeat` every second while it waits.
  std::optional<cache::Result> execute(remote::Task task, const std::function<void()>& heartbeat);
  void store(remote::Task task, cache::Result result);

  // Prints the pending warning about the server, unless another launcher has printed it.
  void print_warning();

 private:
  explicit RemoteClient(Environment variables) : variables_(std::move(variables)) {}

  remote::Response send_request(remote::Request::Kind kind, remote::Task task = {}, cache::Result result = {},
                                const std::function<void()>& heartbeat = {});
  std::string compute_socket_path() const;
  void record_failure(const std::string& socket_path, const std::string& cause);

  Environment variables_;
  std::string socket_path_;
  std::optional<remote::State> state_;
  bool has_failed_ = false;
  std::string warning_;
};

}  // namespace archmux
