// The gRPC channel to the server. It adds headers, a timeout and retries to every RPC.
#pragma once

#include <grpcpp/grpcpp.h>

#include <atomic>
#include <list>
#include <mutex>
#include <thread>

#include "build/bazel/remote/execution/v2/remote_execution.grpc.pb.h"
#include "client/remote/config.h"

namespace archmux::remote {

namespace api = build::bazel::remote::execution::v2;

struct ServerError : std::runtime_error {
  ServerError(grpc::StatusCode status, const std::string& message)
      : std::runtime_error(message), code(status) {}
  // Whether a lookup that fails with `code` shows that the whole server is unavailable.
  bool is_outage() const {
    return code == grpc::UNAVAILABLE || code == grpc::DEADLINE_EXCEEDED || code == grpc::UNAUTHENTICATED;
  }

  grpc::StatusCode code;
};

// The state of one launcher's request. `is_abandoned` is set when the launcher disconnects.
struct RequestContext {
  std::atomic<bool> is_abandoned = false;
  std::atomic<uint64_t> bytes_sent = 0;
  std::atomic<uint64_t> bytes_received = 0;
};

class Channel {
 public:
  using Clock = std::chrono::steady_clock;

  // One attempt of an RPC. It is cancelled if it makes no progress within `Config::timeout`.
  class Rpc {
   public:
    explicit Rpc(Channel& channel, size_t bytes);
    Rpc(const Rpc&) = delete;
    Rpc& operator=(const Rpc&) = delete;
    ~Rpc();

    grpc::ClientContext* get_context() { return &context_; }
    void record_progress() { last_progress_ = Clock::now(); }
    // Disables the timeout. The RPC is then cancelled only if a probe of the server fails, or if `context` is
    // abandoned.
    void allow_silence(const RequestContext& context) { requester_ = &context; }

   private:
    friend Channel;
    Channel& channel_;
    grpc::ClientContext context_;
    std::list<Rpc*>::iterator position_;
    Clock::duration timeout_;
    std::atomic<Clock::time_point> last_progress_ = Clock::now();
    std::atomic<const RequestContext*> requester_ = nullptr;
    std::atomic<bool> has_stalled_ = false;
  };

  explicit Channel(Config config);

  const Config& get_config() const { return config_; }
  const std::shared_ptr<grpc::Channel>& get_grpc_channel() const { return channel_; }

  // Calls `attempt`, and retries after a transient failure. Throws ServerError unless the status is OK or
  // `expected`. The timeout grows with `bytes`, the size of the transfer.
  grpc::StatusCode run_rpc(const char* rpc_name, const std::function<grpc::Status(Rpc&)>& attempt,
                           size_t bytes = 0, grpc::StatusCode expected = grpc::OK);
  api::ServerCapabilities get_capabilities();

 private:
  void run_watchdog(const std::stop_token& stop);
  std::string format_error(const char* rpc_name, const grpc::Status& status) const;

  Config config_;
  std::shared_ptr<grpc::Channel> channel_;
  std::string metadata_;
  std::mutex mutex_;
  std::list<Rpc*> active_rpcs_;
  std::jthread watchdog_;
};

std::string generate_uuid();

}  // namespace archmux::remote
