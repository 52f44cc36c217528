// The daemon's state for one request's plan: the scheduling state and the predicted demand of each step.
#pragma once

#include <vector>

#include "daemon/storage/history.h"
#include "proto/plan_state.h"
#include "scheduler/scheduler.h"

namespace archmux {

class ScheduledPlan {
 public:
  enum class StepState {
    // The step's dependencies are incomplete, or the scheduler does not have its current demand.
    kPending,
    // In the scheduler's queue.
    kQueued,
    // Another compile is running an identical step. This one is retried after the next sample of the host.
    kDeferred,
    kRunningLocally,
    kRunningRemotely,
    kEnded,
  };
  enum class StepEvent { kEnqueue, kStartLocally, kStartRemotely, kSucceed, kFail, kRequeue, kDefer };

  ScheduledPlan(Plan plan, bool keep_going);
  // `plan_state_` points into this object.
  ScheduledPlan(const ScheduledPlan&) = delete;
  ScheduledPlan& operator=(const ScheduledPlan&) = delete;

  // Makes every change to a step's state. Returns false, and changes nothing, if `id` is out of range or
  // `event` is invalid in the step's state.
  bool transition(StepId id, StepEvent event);
  // Makes every step that is in `state` pending. Returns whether there was any.
  bool requeue_steps(StepState state);

  // Whether a remote worker may run the step. Initially `Step.is_hermetic`.
  void set_hermetic(StepId id, bool is_hermetic) { steps_.at(id).demand.may_run_remotely = is_hermetic; }
  // From the next prediction on, the step demands all memory, so that it runs alone.
  void set_exclusive(StepId id);

  // Predicts every step's demand from `history`. Queued steps become pending, to be enqueued with the new
  // demand.
  void predict_demands(const History& history, const History::Subject& subject);
  // Calls `predict_demands` if enough calls have passed since the last prediction. Each step that ends
  // refines the history, but predicting after every step of a large plan would take quadratic time.
  void predict_demands_if_due(const History& history, const History::Subject& subject);

  const PlanState& get_plan_state() const { return plan_state_; }
  StepState get_state(StepId id) const { return steps_.at(id).state; }
  const Demand& get_demand(StepId id) const { return steps_.at(id).demand; }
  // False if `id` is out of range.
  bool is_running(StepId id) const;
  bool has_running_local_step() const;
  // Returns the approximate number of bytes that this object occupies.
  size_t get_memory_usage() const { return memory_usage_; }

 private:
  struct ScheduledStep {
    StepState state = StepState::kPending;
    Demand demand;
    bool is_exclusive = false;
  };

  Plan plan_;
  PlanState plan_state_;
  std::vector<ScheduledStep> steps_;
  size_t memory_usage_;
  size_t calls_until_prediction_ = 0;
};

}  // namespace archmux
