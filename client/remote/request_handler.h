// Serves launchers' requests with the server's ActionCache and Execution services. Thread-safe.
#pragma once

#include <atomic>
#include <memory>

#include "client/remote/blob_store.h"
#include "client/remote/circuit_breaker.h"
#include "proto/remote.pb.h"

namespace archmux::remote {

class RequestHandler {
 public:
  RequestHandler(Config config, CircuitBreaker& breaker);

  // After a server error, records it in the circuit breaker and returns a response without a result.
  Response handle_request(const Request& request, RequestContext& context);

 private:
  void fetch_capabilities();
  bool is_allowed(Operation operation) const;
  State get_state() const;
  std::optional<cache::Result> look_up(const Task& task, RequestContext& context);
  void store(const Task& task, const cache::Result& result, RequestContext& context);
  std::optional<cache::Result> execute(const Task& task, RequestContext& context);
  std::optional<api::ExecuteResponse> await_execution(const api::Digest& action, RequestContext& context);
  std::optional<cache::Result> download_result(const Task& task, const api::ActionResult& action_result,
                                               RequestContext& context);

  Channel channel_;
  BlobStore blob_store_{channel_};
  CircuitBreaker& breaker_;
  std::unique_ptr<api::ActionCache::Stub> action_cache_stub_;
  std::unique_ptr<api::Execution::Stub> execution_stub_;
  std::mutex capabilities_mutex_;
  std::atomic<bool> has_capabilities_ = false;
  std::atomic<bool> accepts_results_ = false;
  std::atomic<bool> has_workers_ = false;
  std::atomic<int64_t> round_trip_ms_;
  std::atomic<int> cancellation_count_ = 0;  // Reset when a step completes.
};

}  // namespace archmux::remote
