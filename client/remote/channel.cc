#include "client/remote/channel.h"

#include <fmt/core.h>

#include <boost/uuid/random_generator.hpp>
#include <boost/uuid/uuid_io.hpp>
#include <future>

#include "google/rpc/error_details.pb.h"
#include "proto/base/strings.h"

namespace archmux::remote {
namespace {

using namespace std::chrono_literals;

constexpr int kMaxAttempts = 3;
constexpr auto kInitialRetryDelay = 100ms;
// A slower transfer times out.
constexpr size_t kMinBytesPerSecond = 100'000;
constexpr auto kMaxRpcDuration = 30min;
// The interval between liveness probes while a stream is silent.
constexpr auto kProbeInterval = 5s;
constexpr size_t kMaxErrorLength = 300;
constexpr size_t kMinSecretLength = 4;

bool is_transient(grpc::StatusCode code) {
  return contains(
      std::array{grpc::UNAVAILABLE, grpc::RESOURCE_EXHAUSTED, grpc::ABORTED, grpc::INTERNAL, grpc::UNKNOWN},
      code);
}

std::chrono::milliseconds get_retry_delay(const grpc::Status& status) {
  google::rpc::Status details;
  details.ParseFromString(status.error_details());
  for (const google::protobuf::Any& detail : details.details()) {
    if (google::rpc::RetryInfo retry; detail.UnpackTo(&retry))
      return std::clamp<int64_t>(retry.retry_delay().seconds(), 0, INT32_MAX) * 1000ms +
             retry.retry_delay().nanos() / 1'000'000 * 1ms;
  }
  return 0ms;
}

}  // namespace

std::string generate_uuid() { return to_string(boost::uuids::random_generator()()); }

Channel::Rpc::Rpc(Channel& channel, size_t bytes)
    : channel_(channel), timeout_(channel.config_.timeout + 1s * (bytes / kMinBytesPerSecond)) {
  for (const auto& [name, value] : channel.config_.read_headers()) context_.AddMetadata(name, value);
  context_.AddMetadata("build.bazel.remote.execution.v2.requestmetadata-bin", channel.metadata_);
  context_.set_deadline(std::chrono::system_clock::now() + kMaxRpcDuration);
  std::scoped_lock lock(channel.mutex_);
  position_ = channel.active_rpcs_.insert(channel.active_rpcs_.end(), this);
}

Channel::Rpc::~Rpc() {
  std::scoped_lock lock(channel_.mutex_);
  channel_.active_rpcs_.erase(position_);
}

Channel::Channel(Config config) : config_(std::move(config)) {
  grpc::ChannelArguments arguments;
  arguments.SetMaxReceiveMessageSize(64 << 20);
  arguments.SetInt(GRPC_ARG_INITIAL_RECONNECT_BACKOFF_MS, 100);
  arguments.SetInt(GRPC_ARG_MAX_RECONNECT_BACKOFF_MS, 10'000);
  auto credentials = config_.uses_tls
                         ? grpc::SslCredentials({config_.root_certificates, config_.key, config_.certificate})
                         : grpc::InsecureChannelCredentials();
  channel_ = grpc::CreateCustomChannel("dns:///" + config_.target, credentials, arguments);
  api::RequestMetadata metadata;
  metadata.mutable_tool_details()->set_tool_name("archmux");
  metadata.mutable_tool_details()->set_tool_version(ARCHMUX_VERSION);
  metadata.set_tool_invocation_id(generate_uuid());
  metadata_ = metadata.SerializeAsString();
  watchdog_ = std::jthread([this](const std::stop_token& stop) { run_watchdog(stop); });
}

void Channel::run_watchdog(const std::stop_token& stop) {
  std::future<bool> probe;
  for (Clock::time_point last_probe; !stop.stop_requested(); std::this_thread::sleep_for(250ms)) {
    bool is_dead = probe.valid() && probe.wait_for(0s) == std::future_status::ready && !probe.get();
    Clock::time_point now = Clock::now();
    bool has_silent_stream = false;
    std::unique_lock lock(mutex_);
    for (Rpc* rpc : active_rpcs_) {
      const RequestContext* context = rpc->requester_;
      Clock::duration silence = now - rpc->last_progress_.load();
      has_silent_stream |= context != nullptr && silence > kProbeInterval;
      if (context != nullptr ? is_dead : silence > rpc->timeout_) rpc->has_stalled_ = true;
      if (rpc->has_stalled_ || (context != nullptr && context->is_abandoned)) rpc->context_.TryCancel();
    }
    lock.unlock();
    if (!has_silent_stream || probe.valid() || now - last_probe < kProbeInterval) continue;
    last_probe = now;
    probe = std::async(std::launch::async, [this] {
      try {
        get_capabilities();
        return true;
      } catch (const std::runtime_error&) {
        return false;
      }
    });
  }
}

grpc::StatusCode Channel::run_rpc(const char* rpc_name, const std::function<grpc::Status(Rpc&)>& attempt,
                                  size_t bytes, grpc::StatusCode expected) {
  auto delay = kInitialRetryDelay;
  for (int attempts = 1;; ++attempts, delay *= 4) {
    grpc::Status status;
    {
      Rpc rpc(*this, bytes);
      status = attempt(rpc);
      if (!status.ok() && rpc.has_stalled_)
        status = {grpc::DEADLINE_EXCEEDED, fmt::format("no response within {} s", config_.timeout.count())};
    }
    if (status.ok() || status.error_code() == expected) return status.error_code();
    delay = std::max(delay, get_retry_delay(status));
    if (attempts == kMaxAttempts || !is_transient(status.error_code()) || delay > config_.timeout)
      throw ServerError(status.error_code(), format_error(rpc_name, status));
    std::this_thread::sleep_for(delay);
  }
}

// Redacts the header values, because a server may quote the header that it rejects.
std::string Channel::format_error(const char* rpc_name, const grpc::Status& status) const {
  std::string message = status.error_message();
  for (const auto& [name, value] : config_.read_headers()) {
    for (std::string_view word : split(value, ' ')) {
      if (word.size() >= kMinSecretLength) message = replace_all(message, word, "***");
    }
  }
  return fmt::format("{}: {} failed: {} (gRPC status {})", config_.target, rpc_name,
                     escape_unprintable(message.substr(0, kMaxErrorLength)),
                     static_cast<int>(status.error_code()));
}

api::ServerCapabilities Channel::get_capabilities() {
  api::GetCapabilitiesRequest request;
  request.set_instance_name(config_.instance);
  api::ServerCapabilities reply;
  run_rpc("GetCapabilities", [&](Rpc& rpc) {
    return api::Capabilities::NewStub(channel_)->GetCapabilities(rpc.get_context(), request, &reply);
  });
  return reply;
}

}  // namespace archmux::remote
