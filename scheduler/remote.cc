// Schedules remote workers as a second pool. It gets the steps that find no local slot, and those that yield
// theirs to local-only steps.
#include <ranges>

#include "scheduler/scope.h"

namespace archmux {
namespace {

using namespace std::chrono_literals;

// How many of a user's queued steps are examined, so that a decision takes bounded time.
constexpr size_t kMaxCandidates = 64;
// A remote step is overdue after twice its predicted duration, plus four round trips, plus this margin.
constexpr auto kOverdueMargin = 10s;

}  // namespace

void Scheduler::set_worker_pool(RequestId request, const WorkerPool& pool) {
  get_request_scope(request).pool = pool;
}

// Returns the work per slot in the innermost full scope of `step`, or the time that it has already waited if
// that is longer, since predictions may be far too low.
Duration Scheduler::estimate_wait(const Step& step) const {
  const Scope* scope = step.request;
  while (scope->parent != nullptr && scope->slots < scope->limits.slots) scope = scope->parent;
  return std::max((scope->work - step.work) / std::max(scope->slots, 1U),
                  std::chrono::duration_cast<Duration>(sample_time_ - step.state_entered_at));
}

bool Scheduler::is_worth_running_remotely(const Step& step) const {
  const WorkerPool& pool = step.request->pool;
  return step.get_user().remote_slots < pool.slots && !step.is_paused() &&
         estimate_wait(step) > pool.round_trip_latency;
}

// True if the build of `step` has a local-only step for every free slot, and remote execution is worthwhile.
bool Scheduler::should_yield_local_slot(const Step& step) const {
  const Scope& build = *step.request->parent;
  unsigned free = std::min(budget_.slots - host_->slots, build.limits.slots - build.slots);
  return step.get_user().hermetic_steps.contains(step.rank) && build.local_only_step_count >= free &&
         step.demand.time > step.request->pool.round_trip_latency && is_worth_running_remotely(step);
}

std::optional<Grant> Scheduler::grant_next_remote_step() {
  for (const Scope* user : std::views::values(users_with_hermetic_steps_)) {
    for (size_t tried = 0; Step * step : std::views::values(user->hermetic_steps)) {
      if (++tried > kMaxCandidates) break;
      if (is_worth_running_remotely(*step)) return grant_remotely(*step);
    }
  }
  return std::nullopt;
}

Grant Scheduler::grant_remotely(Step& step) {
  dequeue_step(step);
  drop_reservations(step);
  start_remotely(step);
  return {RequestId{step.request->key}, step.id, 0};
}

void Scheduler::start_remotely(Step& step) {
  step.is_remote = true;
  step.start_sequence = ++last_sequence_;
  step.state_entered_at = sample_time_;
  step.set_work({});
  remote_steps_[step.start_sequence] = &step;
  ++step.get_user().remote_slots;
  refresh_queues(*step.request);
}

std::vector<Grant> Scheduler::cancel_overdue_remote_steps() {
  std::vector<Grant> overdue;
  for (Step* step : std::views::values(remote_steps_)) {
    if (host_->slots + overdue.size() >= std::max(available_.slots, 1U)) break;
    bool is_late = sample_time_ - step->state_entered_at >
                   2 * step->demand.time + 4 * step->request->pool.round_trip_latency + kOverdueMargin;
    if (is_late && !step->cancelled && !step->is_paused() && step->has_slot_in_scopes())
      overdue.push_back(cancel_step(*step));
  }
  return overdue;
}

}  // namespace archmux
