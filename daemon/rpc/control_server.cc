#include "daemon/rpc/control_server.h"

#include <grpcpp/resource_quota.h>
#include <grpcpp/server.h>
#include <grpcpp/server_builder.h>
#include <grpcpp/server_posix.h>
#include <spdlog/spdlog.h>

#include <future>
#include <mutex>

#include "proto/control.grpc.pb.h"

namespace archmux {

using namespace std::chrono_literals;

constexpr int kMaxRequestBytes = 4096;

class ControlServer::Service final : public control::Control::Service {
 public:
  explicit Service(Dependencies daemon) : daemon_(std::move(daemon)) {
    // Each call occupies a thread and any user may call, so concurrent calls are limited.
    server_ = grpc::ServerBuilder()
                  .SetMaxReceiveMessageSize(kMaxRequestBytes)
                  .AddChannelArgument(GRPC_ARG_MAX_CONCURRENT_STREAMS, 2)
                  .RegisterService(this)
                  .BuildAndStart();
  }

  ~Service() override { server_->Shutdown(std::chrono::system_clock::now() + 1s); }

  void adopt_connection(Fd connection, uid_t user) {
    {
      std::scoped_lock lock(mutex_);
      users_["fd:" + std::to_string(connection.get())] = user;
    }
    grpc::AddInsecureChannelFromFd(server_.get(), connection.release());
  }

  grpc::Status GetStatus(grpc::ServerContext* context, const control::StatusRequest* /*request*/,
                         control::Status* reply) override {
    return run_on_main_thread(*reply, [this, viewer = get_restricted_user(*context)](
                                          control::Status& status) { fill_status(status, viewer); });
  }

  grpc::Status GetRecords(grpc::ServerContext* context, const control::RecordsRequest* request,
                          control::Records* reply) override {
    uid_t user = request->has_user() ? request->user() : get_caller(*context);
    if (get_restricted_user(*context).value_or(user) != user)
      return make_permission_error("see another user's builds");
    return run_on_main_thread(*reply, [this, user, ago = request->builds_ago()](control::Records& records) {
      daemon_.journal.read(user, ago, records);
    });
  }

  grpc::Status Set(grpc::ServerContext* context, const control::SetRequest* request,
                   control::Status* reply) override {
    if (get_restricted_user(*context)) return make_permission_error("change its budget");
    if (request->slots() > kMaxSlots) {
      return {grpc::StatusCode::INVALID_ARGUMENT,
              fmt::format("--jobs {} exceeds the maximum of {}", request->slots(), kMaxSlots)};
    }
    if (request->memory() < 0 || request->memory() >= kAllMemory) {
      return {grpc::StatusCode::INVALID_ARGUMENT,
              fmt::format("--memory must be positive and below {}, not {} bytes", format_size(kAllMemory),
                          request->memory())};
    }
    return run_on_main_thread(*reply, [this, requested = *request](control::Status& status) {
      Budget budget = daemon_.broker.get_budget();
      if (requested.slots() != 0) budget.limits.slots = requested.slots();
      if (requested.memory() != 0) budget.limits.memory = requested.memory();
      spdlog::info("the budget is now {} slots and {} MiB", budget.limits.slots, budget.limits.memory >> 20);
      daemon_.broker.set_budget(budget);
      fill_status(status, std::nullopt);
    });
  }

  grpc::Status GetStats(grpc::ServerContext* context, const control::StatsRequest* request,
                        control::Stats* reply) override {
    if (request->zero() && get_restricted_user(*context)) return make_permission_error("zero its counters");
    return run_on_main_thread(*reply, [this, zero = request->zero()](control::Stats& stats) {
      for (const auto& [name, value] : daemon_.counters.read()) (*stats.mutable_counters())[name] = value;
      if (zero) daemon_.counters.reset();
    });
  }

  grpc::Status Stop(grpc::ServerContext* context, const control::StopRequest* request,
                    control::StopReply* reply) override {
    if (get_restricted_user(*context)) return make_permission_error("stop it");
    return run_on_main_thread(
        *reply, [this, timeout = std::chrono::seconds(request->drain_seconds())](control::StopReply&) {
          if (timeout == 0s) return daemon_.stop();
          spdlog::info("draining, for at most {} s", timeout.count());
          daemon_.broker.start_draining(std::chrono::steady_clock::now() + timeout);
        });
  }

 private:
  void fill_status(control::Status& status, std::optional<uid_t> viewer) const {
    status.set_version(ARCHMUX_VERSION);
    status.set_pid(::getpid());
    daemon_.fill_http_status(status);
    daemon_.broker.fill_status(status, viewer, std::chrono::steady_clock::now());
  }

  uid_t get_caller(const grpc::ServerContext& context) {
    std::scoped_lock lock(mutex_);
    auto found = users_.find(context.peer());
    // Once a connection has closed, its peer name may be reused for the next caller.
    return found == users_.end() || context.IsCancelled() ? static_cast<uid_t>(-1) : found->second;
  }

  // Returns the caller's user id, or nullopt for root and the daemon's own user.
  std::optional<uid_t> get_restricted_user(const grpc::ServerContext& context) {
    uid_t user = get_caller(context);
    return user == 0 || user == ::geteuid() ? std::nullopt : std::optional(user);
  }

  static grpc::Status make_permission_error(const std::string& action) {
    return {grpc::StatusCode::PERMISSION_DENIED, "only the daemon's own user and root may " + action};
  }

  // Runs `fill` on the main thread, and stores its result in `reply`. The task owns a separate reply, since
  // it may outlive a call that timed out. A task that has not started by then is discarded.
  template <typename Reply, typename Fill>
  grpc::Status run_on_main_thread(Reply& reply, const Fill& fill) {
    auto task = std::make_shared<std::packaged_task<Reply()>>([fill] {
      Reply filled;
      fill(filled);
      return filled;
    });
    auto result = task->get_future();
    daemon_.post([weak_task = std::weak_ptr(task)] {
      if (auto live_task = weak_task.lock()) (*live_task)();
    });
    if (result.wait_for(3s) != std::future_status::ready) {
      return {grpc::StatusCode::UNAVAILABLE, "the daemon is stopping or overloaded"};
    }
    try {
      reply = result.get();
      return grpc::Status::OK;
    } catch (const std::exception& error) {
      return {grpc::StatusCode::INTERNAL, error.what()};
    }
  }

  Dependencies daemon_;
  std::mutex mutex_;
  std::map<std::string, uid_t> users_;  // By gRPC's name for the peer.
  std::unique_ptr<grpc::Server> server_;
};

ControlServer::ControlServer(Dependencies daemon) : service_(std::make_unique<Service>(std::move(daemon))) {}

ControlServer::~ControlServer() = default;

void ControlServer::adopt_connection(Fd connection, uid_t user) {
  service_->adopt_connection(std::move(connection), user);
}

}  // namespace archmux
