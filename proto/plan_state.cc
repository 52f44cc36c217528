#include "proto/plan_state.h"

#include <algorithm>

#include "proto/base/strings.h"

namespace archmux {

uint64_t compute_plan_digest(const Plan& plan) { return compute_stable_hash(plan.SerializeAsString()); }

PlanState::PlanState(const Plan& plan, bool keep_going)
    : plan_(&plan),
      keep_going_(keep_going),
      states_(plan.steps_size(), State::kWaiting),
      is_reachable_(plan.steps_size(), true),
      is_required_(is_reachable_) {}

void PlanState::end(StepId ended, bool succeeded) {
  states_.at(ended) = succeeded ? State::kSucceeded : State::kFailed;
  if (succeeded) return;
  skip_steps_after(ended, false, is_reachable_);
  skip_steps_after(ended, keep_going_, is_required_);
}

void PlanState::skip_steps_after(StepId failed, bool keep_going, std::vector<bool>& is_included) const {
  if (!is_included[failed]) return;
  auto is_unavailable = [&](StepId need) { return !is_included[need] || states_[need] == State::kFailed; };
  for (StepId id = failed + 1; id < size(); ++id) {
    const Step& later = step(id);
    bool only_emits_diagnostics = !later.publishes() && later.kind() != EARLY_HOST;
    bool continues = later.outlives_failures() || (keep_going && only_emits_diagnostics);
    if (!continues || std::ranges::any_of(later.needs(), is_unavailable)) is_included[id] = false;
  }
}

bool PlanState::is_ready(StepId id) const {
  return is_required(id) && state(id) == State::kWaiting &&
         std::ranges::all_of(step(id).needs(), [&](StepId need) { return state(need) == State::kSucceeded; });
}

bool PlanState::is_finished(StepId id) const {
  return !is_required(id) || state(id) == State::kSucceeded || state(id) == State::kFailed;
}

}  // namespace archmux
