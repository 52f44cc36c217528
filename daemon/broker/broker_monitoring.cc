// The broker's handling of samples of the host's and the steps' resource usage.
#include <spdlog/spdlog.h>

#include <ranges>

#include "daemon/broker/broker.h"
#include "proto/names.h"

namespace archmux {
namespace {

// Whether the command may be waiting for a process that in turn waits for its slot: through a lock, a pipe,
// or a nested launcher that did not inherit the slot. Also true if a single step has been stopped.
bool is_blocked_on_other_process(const Request& request, const HostSample::Launcher& launcher) {
  return request.child_count == 0 &&
         ((request.is_running_command() && launcher.has_nested) || request.idle_timer.has_expired());
}

}  // namespace

// Waiting launchers are sampled round-robin, because reading thousands at once would delay every grant.
bool Broker::is_due_for_sampling(const Request& request) const {
  constexpr size_t kMaxWaitingPerSample = 100;
  return request.is_active() && (request.has_started() || request.is_paused ||
                                 (static_cast<uint64_t>(request.id) + sample_count_) %
                                         (1 + requests_.size() / kMaxWaitingPerSample) ==
                                     0);
}

std::set<pid_t> Broker::list_launchers_to_sample() const {
  std::set<pid_t> processes;
  for (const Request& request : std::views::values(requests_)) {
    if (is_due_for_sampling(request)) processes.insert(request.peer.pid);
  }
  return processes;
}

void Broker::apply_sample(const HostSample& sample, Time now) {
  bool is_memory_visible = sample.sees_other_users;
  Bytes resident = 0;
  bool sees_all_launchers = true;
  for (Request& request : std::views::values(requests_)) {
    if (!is_due_for_sampling(request)) continue;
    if (request.plan && request.plan->requeue_steps(StepState::kDeferred)) enqueue_ready_steps(request);
    // A process outside our PID namespace has no id.
    is_memory_visible &= request.peer.pid != 0;
    auto found = sample.launchers.find(request.peer.pid);
    sees_all_launchers &= found != sample.launchers.end();
    if (found == sample.launchers.end()) continue;
    resident += found->second.resident;
    const HostSample::Launcher& launcher = found->second;
    Duration used = request.update_cpu_time(launcher.cpu);
    if (!launcher.is_nested) foreign_load_.add_own_cpu_time(used);
    request.idle_timer.add_sample(sample.elapsed, used, launcher.is_runnable);
    if (!request.has_local_work()) request.idle_timer = {};
    request.is_paused = launcher.stopped || is_blocked_on_other_process(request, launcher);
    scheduler_.set_paused(request.id, request.is_paused || is_blocked_by_drain(request));
    update_memory_usage(request, launcher);
  }
  ++sample_count_;
  unsigned foreign = foreign_load_.end_interval(sample.busy, sample.elapsed);
  // Steps that /proc hides must not count as foreign load.
  if (!sees_all_launchers) {
    foreign -= std::min(foreign, scheduler_.get_used_slots());
    resident = scheduler_.get_held_memory();
  }
  // With fewer slots than CPUs, foreign load first takes the CPUs that we would not use.
  unsigned capacity = std::max(budget_.limits.slots, budget_.cpus);
  scheduler_.set_available({budget_.ignore_foreign_load ? capacity : capacity - std::min(foreign, capacity),
                            get_usable_memory(resident + sample.available_memory)});

  scheduler_.set_time(now);
  cancel_steps(scheduler_.enforce_fair_shares(is_memory_visible), "share");
  cancel_steps(scheduler_.relieve_memory_pressure(), "memory");
  cancel_steps(scheduler_.cancel_overdue_remote_steps(), "lateness");
  grant_slots();
}

void Broker::cancel_steps(const std::vector<Grant>& victims, const char* cause) {
  for (const Grant& victim : victims) {
    Request& request = requests_.at(victim.request);
    spdlog::info("cancelling {} of request {} for {}, to run it later",
                 describe(request.get_step(victim.step)), static_cast<uint64_t>(request.id), cause);
    counters_.add(std::string("steps.cancelled_for_") + cause);
    ToLauncher message;
    message.set_cancel(victim.step);
    request.send(message);
  }
}

void Broker::update_memory_usage(Request& request, const HostSample::Launcher& launcher) {
  auto update_estimate = [&](StepId step, Bytes resident) {
    auto raised_estimate = scheduler_.update_resident_memory(request.id, step, resident);
    if (raised_estimate)
      history_.raise_memory_estimate(request.subject, request.get_step(step), *raised_estimate);
    return raised_estimate.has_value();
  };
  if (request.is_running_command()) update_estimate(kNoStep, launcher.resident);
  bool has_new_estimate = false;
  for (auto [step, resident] : launcher.resident_by_step)
    has_new_estimate |= request.is_running(step) && update_estimate(step, resident);
  if (!has_new_estimate) return;
  request.plan->predict_demands(history_, request.subject);
  enqueue_ready_steps(request);
}

}  // namespace archmux
