#include "client/remote/request_handler.h"

#include <fmt/core.h>

#include <future>

#include "client/ipc/remote_client.h"
#include "client/remote/action.h"
#include "google/rpc/error_details.pb.h"

namespace archmux::remote {
namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

// The estimate until a round trip has been measured.
constexpr int64_t kInitialRoundTripMs = 100;
// A launcher that disconnects after this time has most likely cancelled its step as overdue.
constexpr auto kLongRunningTime = 10s;
constexpr int kMaxCancellations = 3;
// Exit statuses from 126 up come from a shell or a signal, except that tools also fail with 255.
constexpr int kFirstSystemStatus = 126;
constexpr int kToolFailure = 255;

// The protocol specifies a precondition failure of type MISSING, but Bazel's worker returns NOT_FOUND.
bool reports_missing_blobs(const google::rpc::Status& status) {
  auto has_missing_violation = [](const google::protobuf::Any& detail) {
    google::rpc::PreconditionFailure failure;
    return detail.UnpackTo(&failure) &&
           std::ranges::count(failure.violations(), "MISSING",
                              &google::rpc::PreconditionFailure::Violation::type) != 0;
  };
  return status.code() == grpc::NOT_FOUND || status.message().contains("Digest not found") ||
         (status.code() == grpc::FAILED_PRECONDITION &&
          std::ranges::any_of(status.details(), has_missing_violation));
}

// Returns the server's time before and after the command's execution, or zero if `times` is unset.
std::chrono::milliseconds compute_overhead(const api::ExecutedActionMetadata& times) {
  auto compute_duration = [](const auto& from, const auto& to) {
    return from.seconds() > 0 && to.seconds() >= from.seconds()
               ? (to.seconds() - from.seconds()) % INT32_MAX * 1000ms +
                     (int64_t{to.nanos()} - from.nanos()) / 1'000'000 * 1ms
               : 0ms;
  };
  return std::max(
      0ms, compute_duration(times.queued_timestamp(), times.execution_start_timestamp()) +
               compute_duration(times.execution_completed_timestamp(), times.worker_completed_timestamp()));
}

}  // namespace

RequestHandler::RequestHandler(Config config, CircuitBreaker& breaker)
    : channel_(std::move(config)),
      breaker_(breaker),
      action_cache_stub_(api::ActionCache::NewStub(channel_.get_grpc_channel())),
      execution_stub_(api::Execution::NewStub(channel_.get_grpc_channel())),
      round_trip_ms_(kInitialRoundTripMs) {}

Response RequestHandler::handle_request(const Request& request, RequestContext& context) {
  Request::Kind kind = request.kind();
  Operation operation = kind == Request::STORE     ? Operation::kWrite
                        : kind == Request::EXECUTE ? Operation::kExecute
                                                   : Operation::kRead;
  Response response;
  try {
    if (kind != Request::WARNING) fetch_capabilities();
    std::optional<cache::Result> result;
    if (is_allowed(operation) && kind == Request::LOOK_UP) {
      result = look_up(request.task(), context);
      result ? response.mutable_usage()->set_hits(1) : response.mutable_usage()->set_misses(1);
    } else if (is_allowed(operation) && kind == Request::EXECUTE) {
      result = execute(request.task(), context);
    } else if (is_allowed(operation) && kind == Request::STORE) {
      store(request.task(), request.result(), context);
      response.mutable_usage()->set_stored(1);
    }
    if (result) *response.mutable_result() = std::move(*result);
  } catch (const std::runtime_error& error) {
    const auto* server_error = dynamic_cast<const ServerError*>(&error);
    // Servers return the same status codes for a rejected anonymous write, an empty pool or a lost worker as
    // for an outage. So only a failed lookup indicates an outage.
    bool is_outage = !has_capabilities_ ||
                     (operation == Operation::kRead && server_error != nullptr && server_error->is_outage());
    breaker_.record_failure(is_outage ? std::nullopt : std::optional(operation), error.what());
    // The server may have other capabilities when it is available again.
    if (is_outage) has_capabilities_ = false;
    response.mutable_usage()->set_failures(1);
  }
  response.mutable_usage()->set_bytes_sent(context.bytes_sent);
  response.mutable_usage()->set_bytes_received(context.bytes_received);
  *response.mutable_state() = get_state();
  return response;
}

void RequestHandler::fetch_capabilities() {
  std::scoped_lock lock(capabilities_mutex_);
  if (has_capabilities_ || !breaker_.is_allowed(Operation::kRead)) return;
  const Config& config = channel_.get_config();
  try {
    api::ServerCapabilities server = channel_.get_capabilities();
    const api::CacheCapabilities& cache = server.cache_capabilities();
    if (server.low_api_version().major() > 2 ||
        !contains(cache.digest_function(), api::DigestFunction::SHA256))
      throw ServerError(grpc::UNIMPLEMENTED,
                        config.target + " does not serve version 2 of the Remote Execution API with SHA-256");
    blob_store_.set_batch_limit(cache.max_batch_total_size_bytes());
    accepts_results_ = cache.action_cache_update_capabilities().update_enabled();
    has_workers_ = server.execution_capabilities().exec_enabled() && config.job_limit != 0;
  } catch (const ServerError& error) {
    // Recorded under the mutex, so that the waiting threads do not each repeat the RPC and its timeout.
    breaker_.record_failure(std::nullopt, error.what());
    throw;
  }
  has_capabilities_ = true;
  if (config.is_write_enabled && !accepts_results_ && !has_workers_)
    breaker_.record_failure(Operation::kWrite, config.target + " does not permit writes to its action cache");
}

bool RequestHandler::is_allowed(Operation operation) const {
  return has_capabilities_ && breaker_.is_allowed(operation) &&
         (operation != Operation::kWrite || (channel_.get_config().is_write_enabled && accepts_results_)) &&
         (operation != Operation::kExecute || has_workers_);
}

State RequestHandler::get_state() const {
  State state;
  state.set_can_read(is_allowed(Operation::kRead));
  state.set_can_write(is_allowed(Operation::kWrite));
  state.mutable_pool()->set_slots(is_allowed(Operation::kExecute) ? channel_.get_config().job_limit : 0);
  state.mutable_pool()->set_round_trip_ms(std::min<int64_t>(round_trip_ms_, INT32_MAX));
  return state;
}

// A separate RPC, because neither Bazel's worker nor Buildbarn checks the action cache in Execute.
std::optional<cache::Result> RequestHandler::look_up(const Task& task, RequestContext& context) {
  api::GetActionResultRequest request;
  request.set_instance_name(channel_.get_config().instance);
  *request.mutable_action_digest() = Action(task, channel_.get_config(), blob_store_, true).digest;
  api::ActionResult action_result;
  auto attempt = [&](Channel::Rpc& rpc) {
    return action_cache_stub_->GetActionResult(rpc.get_context(), request, &action_result);
  };
  if (channel_.run_rpc("GetActionResult", attempt, 0, grpc::NOT_FOUND) != grpc::OK) return std::nullopt;
  return download_result(task, action_result, context);
}

// The inputs of `task` are not uploaded.
void RequestHandler::store(const Task& task, const cache::Result& result, RequestContext& context) {
  Action action(task, channel_.get_config(), blob_store_, true);
  std::vector<Blob> blobs = action.description_blobs;
  api::UpdateActionResultRequest request;
  request.set_instance_name(channel_.get_config().instance);
  *request.mutable_action_digest() = action.digest;
  api::ActionResult& action_result = *request.mutable_action_result();
  for (int index = 0; index < task.outputs_size(); ++index) {
    api::OutputFile& file = *action_result.add_output_files();
    file.set_path(task.outputs(index));
    *file.mutable_digest() = blobs.emplace_back(Blob::create(result.outputs().at(index).contents())).digest;
  }
  if (!result.err().empty())
    *action_result.mutable_stderr_digest() = blobs.emplace_back(Blob::create(result.err())).digest;
  blob_store_.upload(blobs, context);
  api::ActionResult stored;
  channel_.run_rpc("UpdateActionResult", [&](Channel::Rpc& rpc) {
    return action_cache_stub_->UpdateActionResult(rpc.get_context(), request, &stored);
  });
}

std::optional<cache::Result> RequestHandler::execute(const Task& task, RequestContext& context) {
  const std::string& server = channel_.get_config().target;
  Action action(task, channel_.get_config(), blob_store_, channel_.get_config().is_write_enabled);
  std::vector<Blob> blobs = action.inputs;
  blobs.insert(blobs.end(), action.description_blobs.begin(), action.description_blobs.end());
  // The server may evict a blob between the upload and the worker's read.
  for (int attempt = 0; attempt < 3; ++attempt) {
    Clock::time_point start = Clock::now();
    bool sent_tools = blob_store_.upload(blobs, context);
    Clock::time_point sent = Clock::now();
    auto response = context.is_abandoned ? std::nullopt : await_execution(action.digest, context);
    if (!response && Clock::now() - sent >= kLongRunningTime && ++cancellation_count_ >= kMaxCancellations)
      throw std::runtime_error(server + " runs steps far more slowly than this host");
    if (!response) return std::nullopt;
    if (reports_missing_blobs(response->status())) continue;
    cancellation_count_ = 0;
    int status = response->result().exit_code();
    if (status < 0 || (status >= kFirstSystemStatus && status != kToolFailure))
      throw std::runtime_error(
          fmt::format("a worker of {} could not run the tool: exit status {}", server, status));
    Clock::time_point done = Clock::now();
    auto result = download_result(task, response->result(), context);
    auto round_trip =
        std::chrono::duration_cast<std::chrono::milliseconds>(sent - start + Clock::now() - done) +
        compute_overhead(response->result().execution_metadata());
    if (!sent_tools) round_trip_ms_ += (round_trip.count() - round_trip_ms_) / 4;
    return result;
  }
  throw std::runtime_error(server + " repeatedly reports uploaded blobs as missing");
}

// Returns nullopt if `context` is abandoned. The response's status is OK or reports missing blobs.
std::optional<api::ExecuteResponse> RequestHandler::await_execution(const api::Digest& action,
                                                                    RequestContext& context) {
  api::ExecuteRequest request;
  request.set_instance_name(channel_.get_config().instance);
  *request.mutable_action_digest() = action;
  request.set_skip_cache_lookup(true);
  // Once the operation has a name, a broken stream is resumed with WaitExecution.
  api::WaitExecutionRequest operation;
  api::ExecuteResponse response;
  bool is_done = false;
  auto attempt = [&](Channel::Rpc& rpc) {
    rpc.allow_silence(context);
    Clock::time_point start = Clock::now();
    bool is_resuming = !operation.name().empty();
    auto stream = is_resuming ? execution_stub_->WaitExecution(rpc.get_context(), operation)
                              : execution_stub_->Execute(rpc.get_context(), request);
    google::longrunning::Operation update;
    while (!update.done() && stream->Read(&update)) {
      if (!update.name().empty()) operation.set_name(update.name());
    }
    if (update.done()) rpc.get_context()->TryCancel();
    for (google::longrunning::Operation rest; update.done() && stream->Read(&rest);) {
    }
    grpc::Status status = stream->Finish();
    response.Clear();
    if (update.done()) {
      operation.clear_name();
      if (!update.response().UnpackTo(&response))
        return grpc::Status(grpc::INTERNAL, "the operation has no response: " + update.error().message());
      const google::rpc::Status& inner = response.status();
      is_done = inner.code() == grpc::OK || reports_missing_blobs(inner);
      return is_done ? grpc::Status::OK
                     : grpc::Status(static_cast<grpc::StatusCode>(inner.code()), inner.message());
    }
    if (is_resuming && status.error_code() == grpc::NOT_FOUND) {
      operation.clear_name();
      return grpc::Status(grpc::ABORTED, "the server no longer has the operation");
    }
    is_done = response.mutable_status()->ParseFromString(status.error_details()) &&
              reports_missing_blobs(response.status());
    // A proxy may close every long-lived stream. That does not count as a failed attempt.
    bool has_progressed = !operation.name().empty() && Clock::now() - start >= kLongRunningTime &&
                          status.error_code() != grpc::CANCELLED &&
                          status.error_code() != grpc::DEADLINE_EXCEEDED;
    if (is_done || has_progressed || context.is_abandoned) return grpc::Status::OK;
    return status.ok() ? grpc::Status(grpc::ABORTED, "the stream ended before the operation") : status;
  };
  while (!is_done && !context.is_abandoned) channel_.run_rpc("Execute", attempt);
  return is_done ? std::optional(std::move(response)) : std::nullopt;
}

std::optional<cache::Result> RequestHandler::download_result(const Task& task,
                                                             const api::ActionResult& action_result,
                                                             RequestContext& context) {
  cache::Result result;
  std::vector<std::pair<std::future<std::optional<std::string>>, std::string*>> downloads;
  uint64_t total_bytes = 0;
  auto start_download = [&](const api::Digest& digest, const std::string& inlined, std::string* destination) {
    total_bytes += std::min<uint64_t>(digest.size_bytes(), kMaxRemoteMessageBytes);
    auto download = [&, fits = total_bytes < kMaxRemoteMessageBytes / 2]() -> std::optional<std::string> {
      if (!fits) return std::nullopt;
      return digest.hash().empty() ? inlined : blob_store_.download(digest, inlined, context);
    };
    downloads.emplace_back(std::async(std::launch::async, download), destination);
  };
  if (action_result.exit_code() != 0) return std::nullopt;
  for (const std::string& path : task.outputs()) {
    auto file = std::ranges::find(action_result.output_files(), path, &api::OutputFile::path);
    if (file == action_result.output_files().end() || file->digest().hash().empty()) return std::nullopt;
    start_download(file->digest(), file->contents(), result.add_outputs()->mutable_contents());
  }
  start_download(action_result.stdout_digest(), action_result.stdout_raw(), result.mutable_out());
  start_download(action_result.stderr_digest(), action_result.stderr_raw(), result.mutable_err());
  for (auto& [download, destination] : downloads) {
    auto bytes = download.get();
    if (!bytes) return std::nullopt;
    *destination = std::move(*bytes);
  }
  return result;
}

}  // namespace archmux::remote
