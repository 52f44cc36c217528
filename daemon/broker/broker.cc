// The broker's handling of a request's life cycle and its command slot.
#include "daemon/broker/broker.h"

#include <spdlog/spdlog.h>

#include <algorithm>

#include "proto/framing.h"

namespace archmux {
namespace {

using namespace std::chrono_literals;

constexpr size_t kMaxLabelLength = 200;
// A dry run gets a high priority: it is short, and it reveals the critical path that orders the other steps.
constexpr Duration kDryRunRemainingPath = 60s;

Origin make_origin(uid_t user, const Hello& hello, const ResourceLimits& host) {
  Origin origin{.user = user,
                .build = hello.build(),
                .job_limit = hello.job_limit() != 0 ? hello.job_limit() : UINT_MAX};
  const ResourceLimits& own = hello.resource_limits();
  if (own.cpus() > 0 && own.cpus() < host.cpus()) {
    origin.resource_group = own.cpus_key();
    origin.resource_group_limits.slots = own.cpus();
  }
  if (own.memory() > 0 && own.memory() < host.memory()) {
    origin.resource_group = 31 * origin.resource_group + own.memory_key();
    origin.resource_group_limits.memory = get_usable_memory(own.memory());
  }
  return origin;
}

}  // namespace

Broker::Broker(const Budget& budget, Counters& counters, History& history, RequestObserver& observer)
    : budget_(budget),
      scheduler_(budget.limits),
      counters_(counters),
      history_(history),
      observer_(observer) {}

void Broker::set_budget(const Budget& budget) {
  budget_ = budget;
  scheduler_.set_budget(budget.limits);
  grant_slots();
}

void Broker::start_draining(Time deadline) {
  drain_deadline_ = deadline;
  for (const auto& [id, request] : requests_) {
    if (request.is_active() && is_blocked_by_drain(request)) scheduler_.set_paused(id, true);
  }
}

bool Broker::is_drained(Time now) const {
  if (!drain_deadline_) return false;
  return now >= *drain_deadline_ || std::ranges::none_of(requests_, [](const auto& entry) {
           const Request& request = entry.second;
           return request.is_active() && request.has_started() && !request.is_paused;
         });
}

RequestId Broker::open_request(const ucred& peer, Time now, Request::Send send) {
  RequestId id{++last_id_};
  Request& request = requests_[id];
  request.id = id;
  request.peer = peer;
  request.opened_at = now;
  request.send = std::move(send);
  return id;
}

size_t Broker::estimate_memory_usage(RequestId id) const {
  const Request& request = requests_.at(id);
  return request.plan ? request.plan->get_memory_usage() : 0;
}

void Broker::close_request(RequestId id) {
  Request& request = requests_.at(id);
  if (request.get_state() != Request::State::kConnected) {
    if (request.is_active()) counters_.add("requests.abandoned");
    scheduler_.close_request(id);
    observer_.on_request_closed(request);
    detach_from_parent(request);
  }
  requests_.erase(id);
  grant_slots();
}

bool Broker::handle_message(RequestId id, const ToDaemon& message, std::optional<OrReason<Plan>> expanded) {
  bool is_valid = dispatch_message(requests_.at(id), message, std::move(expanded));
  grant_slots();
  return is_valid;
}

bool Broker::dispatch_message(Request& request, const ToDaemon& message,
                              std::optional<OrReason<Plan>> expanded) {
  if (message.has_hits()) {
    counters_.add("requests.cached", message.hits());
    return true;
  }
  if (message.has_remote_use()) {
    counters_.add(message.remote_use());
    return true;
  }
  if (message.has_hello()) return handle_hello(request, message.hello());
  if (!request.is_active()) return false;
  switch (message.kind_case()) {
    case ToDaemon::kAcquire:
      handle_acquire(request, message.acquire());
      return true;
    case ToDaemon::kExpand:
      return handle_expand(request, message.expand(), std::move(expanded));
    case ToDaemon::kStepEnded:
      return handle_step_ended(request, message.step_ended());
    case ToDaemon::kStepReturned:
      return handle_step_returned(request, message.step_returned());
    case ToDaemon::kTokenSeen:
      scheduler_.set_out_of_tokens(request.id, false);
      return true;
    case ToDaemon::kFinished:
      handle_finished(request, message.finished());
      return true;
    case ToDaemon::kPing: {
      ToLauncher pong;
      pong.mutable_pong();
      request.send(pong);
      return true;
    }
    default:
      return false;
  }
}

bool Broker::handle_hello(Request& request, const Hello& hello) {
  if (hello.protocol() != kProtocol || !request.transition(Request::Event::kRegister)) return false;
  Request* parent = find_request(RequestId{hello.parent_request()});
  if (parent != nullptr && parent->peer.uid == request.peer.uid && parent->is_running_command()) {
    request.parent_request = parent->id;
    ++parent->child_count;
  }
  request.label = escape_unprintable(hello.label().substr(0, kMaxLabelLength));
  request.subject = {request.peer.uid, hello.directory().substr(0, PATH_MAX),
                     hello.source().substr(0, PATH_MAX), hello.output().substr(0, PATH_MAX)};
  request.build = hello.build();
  request.job_limit = hello.job_limit();
  request.compiler = hello.compiler();
  scheduler_.open_request(request.id, make_origin(request.peer.uid, hello, budget_.host), request.opened_at);
  return true;
}

void Broker::handle_acquire(Request& request, const Acquire& message) {
  request.transition(Request::Event::kAcquire);
  release_resources(request);
  request.command.set_kind(message.whole_command() ? WHOLE_COMMAND : LISTING);
  request.command.set_tool(get_public_name(request.command.kind()));
  request.command.set_extra_slots(message.extra_slots());
  observer_.on_step_ready(request, kNoStep);

  unsigned slots = 1;
  Request* parent = find_request(request.parent_request);
  if (message.is_running()) {
    slots += std::min(message.extra_slots(), kMaxSlots);
  } else if (parent != nullptr && parent->transition(Request::Event::kTransferSlot)) {
    // The slot bypasses the queue, where another wrapper could take it and then wait for this request.
    scheduler_.release_step(parent->id, kNoStep);
  } else {
    return scheduler_.enqueue_step(request.id, kNoStep, predict_command_demand(request));
  }
  scheduler_.add_running_step(request.id, kNoStep, predict_command_demand(request), slots);
  send_grant({request.id, kNoStep, slots});
}

void Broker::handle_finished(Request& request, const Finished& message) {
  if (request.is_running_command()) record_command(request, message);
  request.transition(Request::Event::kFinish);
  // A child's CPU time is included in its parent's. It counts as a separate request only if it was split.
  if (!request.parent_request)
    foreign_load_.add_own_cpu_time(request.update_cpu_time(clamp_usage(message.usage()).time));
  bool was_expanded = message.unsplit() == NO_REASON;
  if (!request.parent_request || was_expanded) {
    counters_.add(message);
    spdlog::debug("{}: {}", request.label, was_expanded ? "expanded" : get_public_name(message.unsplit()));
  }
  release_resources(request);
  detach_from_parent(request);
}

void Broker::record_command(Request& request, const Finished& message) {
  if (message.unsplit() != NO_REASON) {
    // A command with a single job runs in the dry run's slot.
    if (message.unsplit() == ONE_JOB) request.command.set_kind(WHOLE_COMMAND);
    StepEnded result;
    result.set_succeeded(message.succeeded());
    result.set_cached(message.cached());
    *result.mutable_usage() = message.usage();
    observer_.on_step_ended(request, kNoStep, result);
  }
  if (request.command.kind() == WHOLE_COMMAND && message.succeeded() && !message.cached())
    record_local_run(request, kNoStep, message.usage(), true);
}

void Broker::record_local_run(const Request& request, StepId id, const Usage& usage, bool succeeded) {
  const Step& step = request.get_step(id);
  if (succeeded) history_.record_usage(request.subject, step, clamp_usage(usage));
  // tests/bench/simulate.cc parses these lines.
  spdlog::debug("step {} {} {} {} {} {}", static_cast<uint64_t>(request.id), id == kNoStep ? 0 : id,
                get_public_name(step.kind()), usage.cpu_ms(), usage.peak_memory() >> 20,
                fmt::join(step.needs(), " "));
}

void Broker::release_resources(Request& request) {
  scheduler_.release_all_steps(request.id);
  scheduler_.set_out_of_tokens(request.id, false);
  scheduler_.set_paused(request.id, is_blocked_by_drain(request));
  request.is_paused = false;
  observer_.on_request_released(request);
  request.plan.reset();
}

void Broker::detach_from_parent(Request& request) {
  Request* parent = find_request(std::exchange(request.parent_request, std::nullopt));
  if (parent != nullptr && --parent->child_count == 0 && parent->transition(Request::Event::kReclaimSlot))
    scheduler_.add_running_step(parent->id, kNoStep, predict_command_demand(*parent));
}

Request* Broker::find_request(std::optional<RequestId> id) {
  auto found = id ? requests_.find(*id) : requests_.end();
  return found != requests_.end() ? &found->second : nullptr;
}

void Broker::grant_slots() {
  while (auto grant = scheduler_.grant_next_step()) send_grant(*grant);
}

void Broker::send_grant(const Grant& grant) {
  Request& request = requests_.at(grant.request);
  ToLauncher message;
  if (grant.step == kNoStep) {
    request.transition(Request::Event::kGrant);
    scheduler_.set_paused(request.id, false);
    message.mutable_acquired()->set_request(static_cast<uint64_t>(request.id));
    message.mutable_acquired()->set_slots(grant.slots);
    message.mutable_acquired()->set_host_slots(budget_.limits.slots);
  } else {
    bool is_remote = grant.slots == 0;
    request.plan->transition(grant.step, is_remote ? StepEvent::kStartRemotely : StepEvent::kStartLocally);
    message.mutable_start()->set_step(grant.step);
    message.mutable_start()->set_slots(grant.slots);
    message.mutable_start()->set_is_remote(is_remote);
  }
  observer_.on_step_started(request, grant.step);
  request.send(message);
}

Demand Broker::predict_command_demand(const Request& request) const {
  const Step& command = request.command;
  auto [time, memory] = history_.predict_usage(request.subject, command);
  return {.remaining_path = command.kind() == LISTING ? kDryRunRemainingPath : time,
          .memory = memory,
          .extra_slots = command.extra_slots(),
          .is_restartable = false,
          .time = time};
}

}  // namespace archmux
