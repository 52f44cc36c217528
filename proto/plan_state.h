// The state of each step of a plan, and how a failure propagates to later steps. The daemon and the launcher
// each have an instance, so the launcher can finish a plan without the daemon.
#pragma once

#include <algorithm>
#include <cstdint>
#include <vector>

#include "proto/wire.pb.h"

namespace archmux {

using StepId = uint32_t;

// The maximum number of steps in one dry run's output.
inline constexpr size_t kMaxSteps = 4096;

// Returns `Step.extra_slots` for a tool with `threads` threads, where zero means one per CPU.
inline uint32_t count_extra_slots(unsigned threads) { return threads != 0 ? threads - 1 : UINT16_MAX; }

// Returns a hash of every field of `plan`. Equal digests show that the daemon's step ids mean the same as the
// launcher's. It need not resist forgery, because the launcher runs only the plan that it derived itself.
uint64_t compute_plan_digest(const Plan& plan);

class PlanState {
 public:
  enum class State { kWaiting, kRunning, kSucceeded, kFailed };

  // `plan` must outlive this object, and each of its steps may depend only on earlier steps.
  PlanState(const Plan& plan, bool keep_going);

  void start(StepId step) { states_.at(step) = State::kRunning; }
  void end(StepId step, bool succeeded);
  void requeue(StepId step) { states_.at(step) = State::kWaiting; }

  StepId size() const { return static_cast<StepId>(states_.size()); }
  const Step& step(StepId step) const { return plan_->steps(static_cast<int>(step)); }
  State state(StepId step) const { return states_.at(step); }

  size_t running() const { return std::ranges::count(states_, State::kRunning); }
  // False for a step that the plain driver would skip, after the failures so far.
  bool is_reachable(StepId step) const { return is_reachable_.at(step); }
  // False for a step that is to be cancelled and its output discarded. Without `keep_going`, this equals
  // `is_reachable`.
  bool is_required(StepId step) const { return is_required_.at(step); }
  bool is_ready(StepId step) const;
  // Whether the step has ended, or is no longer required.
  bool is_finished(StepId step) const;

 private:
  void skip_steps_after(StepId failed, bool keep_going, std::vector<bool>& is_included) const;

  const Plan* plan_;
  bool keep_going_;
  std::vector<State> states_;
  std::vector<bool> is_reachable_;
  std::vector<bool> is_required_;
};

}  // namespace archmux
