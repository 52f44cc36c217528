// The launcher's view of a running plan. It is passive: events go in and decisions come out, and it touches
// no process, file or socket.
#pragma once

#include <map>
#include <variant>
#include <vector>

#include "client/drivers/driver.h"

namespace archmux {

// Why a plan was abandoned.
struct SplitError {
  // Why the plain compiler must run, unless there is a misprediction.
  Reason reason = NO_REASON;
  Misprediction misprediction = Misprediction::kNone;
};

struct StepState {
  enum class Phase {
    kWaiting,
    kRunning,
    // The daemon wants its slot or its memory back. The step runs again later.
    kCancelling,
    kFinished,
  };

  Phase phase = Phase::kWaiting;
  // While it runs. Zero on a remote worker.
  unsigned slot_count = 0;
  // A step that something else has killed is retried only once.
  bool was_killed = false;
  // From its last attempt that was suspended.
  std::string checkpoint;
  // Of its suspended and its final attempt.
  Usage usage;
  // Once it is finished.
  StepResult result;
};

class PlanStateMachine {
 public:
  struct Started {
    unsigned slot_count;
  };
  struct CancelRequested {};
  struct Exited {
    StepResult result;
    Usage usage;
  };
  using Event = std::variant<Started, CancelRequested, Exited>;

  // What the runner must do after an event: nothing, stop the step's process, report its result, return its
  // grant to the daemon, or abandon the plan.
  struct Terminate {};
  struct Finish {};
  using Action = std::variant<std::monostate, Terminate, Finish, StepReturned::Cause, SplitError>;

  enum class GrantStatus {
    kAccepted,
    // It is a remote grant for a step that must run locally.
    kNeedsSlot,
    // The daemon sent it before it learned of a failure that makes the step unnecessary.
    kObsolete,
    kInvalid,
  };

  // `plan` must outlive this object. `request` has its options.
  PlanStateMachine(const Plan& plan, const Expand& request);

  // The only function that changes a step's state. `Started` needs a step that is ready, and `Exited` one
  // that has started.
  Action transition(StepId step, Event event);
  GrantStatus check_grant(const Start& grant) const;

  const PlanState& get_plan_state() const { return plan_state_; }
  const StepState& get_state(StepId step) const { return states_.at(step); }
  unsigned count_used_slots() const;
  // The bytes of output that finished steps hold.
  size_t get_output_size() const { return output_size_; }
  // Returns what a daemon needs to take the plan over.
  Resumption make_resumption() const;
  // Returns the results of the tools that the plain driver would have run, in serial order.
  std::map<StepId, const StepResult*> list_reachable_results() const;

 private:
  Action handle_exit(StepId step, Exited exited, bool was_cancelled);

  PlanState plan_state_;
  bool has_remote_workers_;
  std::vector<StepState> states_;
  size_t output_size_ = 0;
};

}  // namespace archmux
