#include "client/launcher/plan_state_machine.h"

#include <csignal>

#include "toolchains/diagnostics.h"

namespace archmux {
namespace {

using Phase = StepState::Phase;

// The kernel and the daemons that guard memory all use SIGKILL, and leave no other evidence.
bool reports_kill(const StepResult& result) {
  return result.status() == 128 + SIGKILL || (result.status() != 0 && reports_killed_child(result.err()));
}

void add_usage(Usage& total, const Usage& added) {
  total.set_cpu_ms(total.cpu_ms() + added.cpu_ms());
  total.set_peak_memory(std::max(total.peak_memory(), added.peak_memory()));
}

}  // namespace

PlanStateMachine::PlanStateMachine(const Plan& plan, const Expand& request)
    : plan_state_(plan, request.keep_going()),
      has_remote_workers_(request.remote().slots() != 0),
      states_(plan_state_.size()) {}

PlanStateMachine::Action PlanStateMachine::transition(StepId step, Event event) {
  StepState& state = states_.at(step);
  if (const auto* started = std::get_if<Started>(&event)) {
    state.phase = Phase::kRunning;
    state.slot_count = started->slot_count;
    plan_state_.start(step);
    return {};
  }
  if (std::holds_alternative<CancelRequested>(event)) {
    if (state.phase != Phase::kRunning) return {};
    state.phase = Phase::kCancelling;
    return Terminate{};
  }
  Action action = handle_exit(step, std::get<Exited>(std::move(event)), state.phase == Phase::kCancelling);
  bool is_finished = std::holds_alternative<Finish>(action);
  state.phase = is_finished ? Phase::kFinished : Phase::kWaiting;
  state.slot_count = 0;
  // An early host compile always counts as a success, because its BIND step reports its result.
  is_finished
      ? plan_state_.end(step, state.result.status() == 0 || plan_state_.step(step).kind() == EARLY_HOST)
      : plan_state_.requeue(step);
  return action;
}

PlanStateMachine::Action PlanStateMachine::handle_exit(StepId step, Exited exited, bool was_cancelled) {
  StepState& state = states_[step];
  StepResult& result = exited.result;
  if (plan_state_.is_required(step)) {
    if (was_cancelled) return StepReturned::CANCELLED;
    if (reports_kill(result) && !std::exchange(state.was_killed, true)) return StepReturned::KILLED;
    switch (result.report().outcome()) {
      case cache::StepReport::BUSY:
        return StepReturned::DUPLICATE;
      case cache::StepReport::NEEDS_SLOT:
        return StepReturned::NEEDS_SLOT;
      case cache::StepReport::SUSPENDED:
        state.checkpoint = std::move(*result.mutable_checkpoint());
        state.usage = exited.usage;
        return StepReturned::FRONTEND_FINISHED;
      case cache::StepReport::HIDDEN_FLAGS:
        return SplitError{.misprediction = Misprediction::kHostFlags};
      default:
        if (result.abort_reason() != NO_REASON) return SplitError{result.abort_reason()};
    }
  } else if (!has_result(result.report().outcome())) {
    // The step has no result and is not retried.
    result.set_status(1);
  }
  add_usage(state.usage, exited.usage);
  output_size_ += result.out().size() + result.err().size();
  state.result = std::move(result);
  return Finish{};
}

PlanStateMachine::GrantStatus PlanStateMachine::check_grant(const Start& grant) const {
  StepId step = grant.step();
  if (step >= plan_state_.size()) return GrantStatus::kInvalid;
  if (!plan_state_.is_ready(step))
    return plan_state_.is_required(step) ? GrantStatus::kInvalid : GrantStatus::kObsolete;
  bool may_run_remotely =
      has_remote_workers_ && (plan_state_.step(step).is_hermetic() || !states_[step].checkpoint.empty());
  return grant.is_remote() && !may_run_remotely ? GrantStatus::kNeedsSlot : GrantStatus::kAccepted;
}

unsigned PlanStateMachine::count_used_slots() const {
  unsigned slot_count = 0;
  for (const StepState& state : states_) slot_count += state.slot_count;
  return slot_count;
}

Resumption PlanStateMachine::make_resumption() const {
  Resumption resumption;
  for (StepId step = 0; step < plan_state_.size(); ++step) {
    PlanState::State state = plan_state_.state(step);
    if (state == PlanState::State::kSucceeded) resumption.add_succeeded(step);
    if (state == PlanState::State::kFailed) resumption.add_failed(step);
    if (state != PlanState::State::kRunning) continue;
    Start& running = *resumption.add_running();
    running.set_step(step);
    running.set_slots(states_[step].slot_count);
    running.set_is_remote(states_[step].slot_count == 0);
  }
  return resumption;
}

std::map<StepId, const StepResult*> PlanStateMachine::list_reachable_results() const {
  std::map<StepId, const StepResult*> results;
  for (StepId step = 0; step < plan_state_.size(); ++step) {
    if (states_[step].phase == Phase::kFinished && plan_state_.is_reachable(step) &&
        plan_state_.step(step).kind() != EARLY_HOST)
      results[step] = &states_[step].result;
  }
  return results;
}

}  // namespace archmux
