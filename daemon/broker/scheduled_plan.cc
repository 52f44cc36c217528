#include "daemon/broker/scheduled_plan.h"

#include <algorithm>
#include <optional>

namespace archmux {
namespace {

constexpr size_t kPredictionsPerPlan = 64;
// An estimate of a step's overhead here, in the scheduler and in the recorder.
constexpr size_t kOverheadBytesPerStep = 512;

// Returns a copy, because clearing a field does not free its memory.
Plan remove_paths(Plan plan) {
  Plan copy;
  for (Step& step : *plan.mutable_steps()) {
    step.clear_inputs();
    step.clear_outputs();
    *copy.add_steps() = step;
  }
  return copy;
}

// A pending step may start or end without being queued, when a launcher resumes a plan.
std::optional<ScheduledPlan::StepState> get_next_step_state(ScheduledPlan::StepState state,
                                                            ScheduledPlan::StepEvent event) {
  using enum ScheduledPlan::StepState;
  using enum ScheduledPlan::StepEvent;
  bool is_running = state == kRunningLocally || state == kRunningRemotely;
  switch (event) {
    case kEnqueue:
      if (state == kPending) return kQueued;
      break;
    case kStartLocally:
    case kStartRemotely:
      if (state == kPending || state == kQueued)
        return event == kStartLocally ? kRunningLocally : kRunningRemotely;
      break;
    case kSucceed:
    case kFail:
      if (state == kPending || is_running) return kEnded;
      break;
    case kRequeue:
      if (state != kEnded) return kPending;
      break;
    case kDefer:
      if (is_running) return kDeferred;
      break;
  }
  return std::nullopt;
}

}  // namespace

ScheduledPlan::ScheduledPlan(Plan plan, bool keep_going)
    : plan_(remove_paths(std::move(plan))),
      plan_state_(plan_, keep_going),
      steps_(plan_state_.size()),
      memory_usage_(plan_.ByteSizeLong() + kOverheadBytesPerStep * steps_.size()) {
  for (StepId id = 0; const Step& step : plan_.steps()) set_hermetic(id++, step.is_hermetic());
}

bool ScheduledPlan::transition(StepId id, StepEvent event) {
  auto next_state = id < steps_.size() ? get_next_step_state(steps_[id].state, event) : std::nullopt;
  if (!next_state) return false;
  steps_[id].state = *next_state;
  if (is_running(id)) {
    plan_state_.start(id);
  } else if (next_state == StepState::kEnded) {
    plan_state_.end(id, event == StepEvent::kSucceed);
  } else {
    plan_state_.requeue(id);
  }
  return true;
}

bool ScheduledPlan::requeue_steps(StepState state) {
  bool has_requeued = false;
  for (StepId id = 0; id < steps_.size(); ++id)
    has_requeued |= steps_[id].state == state && transition(id, StepEvent::kRequeue);
  return has_requeued;
}

void ScheduledPlan::set_exclusive(StepId id) {
  steps_.at(id).is_exclusive = true;
  calls_until_prediction_ = 0;
}

void ScheduledPlan::predict_demands(const History& history, const History::Subject& subject) {
  std::vector<Task> tasks;
  for (const Step& step : plan_.steps()) {
    History::Estimate estimate = history.predict_usage(subject, step);
    ScheduledStep& scheduled = steps_[tasks.size()];
    scheduled.demand.memory = scheduled.is_exclusive ? kAllMemory : estimate.memory;
    scheduled.demand.extra_slots = step.extra_slots();
    scheduled.demand.time = estimate.time;
    tasks.push_back({estimate.time, {step.needs().begin(), step.needs().end()}});
    std::ranges::copy(step.yields_to(), std::back_inserter(tasks.back().needs));
  }
  for (StepId id = 0; Duration path : compute_remaining_paths(tasks))
    steps_[id++].demand.remaining_path = path;
  requeue_steps(StepState::kQueued);
  calls_until_prediction_ = 1 + steps_.size() / kPredictionsPerPlan;
}

void ScheduledPlan::predict_demands_if_due(const History& history, const History::Subject& subject) {
  if (calls_until_prediction_ == 0) predict_demands(history, subject);
  --calls_until_prediction_;
}

bool ScheduledPlan::is_running(StepId id) const {
  return id < steps_.size() &&
         (steps_[id].state == StepState::kRunningLocally || steps_[id].state == StepState::kRunningRemotely);
}

bool ScheduledPlan::has_running_local_step() const {
  return std::ranges::find(steps_, StepState::kRunningLocally, &ScheduledStep::state) != steps_.end();
}

}  // namespace archmux
