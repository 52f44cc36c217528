// The broker's state, as `archmuxctl status` and the metrics report it.
#include <ranges>

#include "daemon/broker/broker.h"
#include "proto/control.pb.h"
#include "proto/names.h"

namespace archmux {
namespace {

const char* get_wait_reason_name(WaitReason reason) {
  switch (reason) {
    case WaitReason::kBuildLimit:
      return "build-limit";
    case WaitReason::kMemory:
      return "memory";
    case WaitReason::kForeignLoad:
      return "foreign-load";
    case WaitReason::kPaused:
      return "stopped";
    case WaitReason::kSlot:
      break;
  }
  return "slot";
}

// Calls `visit(step, is_running)` for each unfinished step of `request`.
template <typename Visit>
void visit_steps(const Request& request, Visit visit) {
  if (request.is_awaiting_slot()) visit(kNoStep, false);
  if (request.get_state() == Request::State::kHoldingSlot) visit(kNoStep, true);
  for (StepId step = 0; request.plan && step < request.plan->get_plan_state().size(); ++step) {
    if (request.is_running(step) || !request.plan->get_plan_state().is_finished(step))
      visit(step, request.is_running(step));
  }
}

}  // namespace

const char* Broker::get_wait_reason(const Request& request, StepId step) const {
  if (is_blocked_by_drain(request)) return "drain";
  if (step != kNoStep && request.plan->get_state(step) == StepState::kDeferred) return "identical-step";
  if (step != kNoStep && !request.plan->get_plan_state().is_ready(step)) return "inputs";
  return get_wait_reason_name(scheduler_.get_wait_reason(request.id, step));
}

std::map<std::string, unsigned> Broker::count_wait_reasons() const {
  std::map<std::string, unsigned> counts;
  for (const char* reason :
       {"slot", "build-limit", "memory", "foreign-load", "stopped", "inputs", "identical-step", "drain"})
    counts[reason] = 0;
  for (const Request& request : std::views::values(requests_)) {
    visit_steps(request, [&](StepId step, bool is_running) {
      if (!is_running) ++counts[get_wait_reason(request, step)];
    });
  }
  return counts;
}

void Broker::fill_status(control::Status& status, std::optional<uid_t> viewer, Time now) const {
  const Limits& budget = scheduler_.get_budget();
  status.set_draining(drain_deadline_.has_value());
  status.set_slots(budget.slots);
  status.set_running(scheduler_.get_used_slots());
  status.set_running_remotely(scheduler_.get_remote_step_count());
  status.set_peak_running(scheduler_.get_peak_used_slots());
  status.set_queue_depth(scheduler_.get_waiting_count());
  status.set_foreign_load(scheduler_.get_foreign_slots());
  status.set_memory_budget(budget.memory);
  status.set_memory_available(scheduler_.get_available().memory);
  status.set_memory_held(get_held_memory());
  for (const Request& request : std::views::values(requests_)) {
    if (!request.is_active()) continue;
    control::Request& entry = *status.add_requests();
    entry.set_id(static_cast<uint64_t>(request.id));
    entry.set_uid(request.peer.uid);
    entry.set_seconds(std::chrono::duration<double>(now - request.opened_at).count());
    bool is_visible = viewer.value_or(request.peer.uid) == request.peer.uid;
    if (is_visible) entry.set_label(request.label);
    visit_steps(request, [&](StepId step, bool is_running) {
      // A tool's name reveals part of the command.
      std::string name =
          is_visible ? describe(request.get_step(step)) : get_public_name(request.get_step(step).kind());
      if (is_running) return entry.add_running(request.is_remote(step) ? name + " (remote)" : name);
      control::WaitingStep& waiting = *entry.add_waiting();
      waiting.set_step(name);
      waiting.set_waits_for(get_wait_reason(request, step));
    });
  }
}

}  // namespace archmux
