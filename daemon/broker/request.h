// The daemon's state for one connected launcher.
//
// A request uses either one command slot, for the dry run or for a command that is not split, or the slots of
// its plan's steps. If the command starts a nested launcher, that child request inherits the command slot.
#pragma once

#include <sys/socket.h>

#include <algorithm>
#include <functional>
#include <optional>

#include "daemon/broker/scheduled_plan.h"
#include "daemon/storage/history.h"
#include "proto/base/idle_timer.h"

namespace archmux {

// The step id of the command slot.
inline constexpr StepId kNoStep = UINT32_MAX;

// Clamps the `usage` that a launcher reports, so that no sum of such values can overflow.
inline History::Estimate clamp_usage(const Usage& usage) {
  return {Duration(std::min<uint64_t>(usage.cpu_ms(), UINT32_MAX)),
          std::clamp<Bytes>(usage.peak_memory(), 0, kAllMemory)};
}

class Request {
 public:
  enum class State {
    // No `hello` has arrived.
    kConnected,
    kRegistered,
    // Queued for the command slot, and has run nothing yet.
    kAwaitingFirstSlot,
    // Queued for the command slot, after an earlier command or plan.
    kAwaitingSlot,
    kHoldingSlot,
    // The command is running, and a child request has inherited its slot.
    kSlotInherited,
    kRunningPlan,
    kFinished,
  };
  enum class Event { kRegister, kAcquire, kGrant, kTransferSlot, kReclaimSlot, kExpand, kFinish };
  // Must not call back into the broker.
  using Send = std::function<void(const ToLauncher&)>;

  // Makes every change to the state. Returns false, and changes nothing, if `event` is invalid in the current
  // one.
  bool transition(Event event);
  State get_state() const { return state_; }

  bool is_active() const { return state_ != State::kConnected && state_ != State::kFinished; }
  bool is_awaiting_slot() const {
    return state_ == State::kAwaitingFirstSlot || state_ == State::kAwaitingSlot;
  }
  bool is_running_command() const { return state_ == State::kHoldingSlot || state_ == State::kSlotInherited; }
  // Whether the request has run anything. A child request always counts, because its parent waits for it.
  bool has_started() const;
  bool has_local_work() const { return is_running_command() || (plan && plan->has_running_local_step()); }

  const Step& get_step(StepId step) const {
    return step == kNoStep ? command : plan->get_plan_state().step(step);
  }
  // These two are false for kNoStep.
  bool is_running(StepId step) const { return plan && plan->is_running(step); }
  bool is_remote(StepId step) const;

  // Records the launcher's `total` CPU time, and returns the increase since the previous call.
  Duration update_cpu_time(Duration total);

  RequestId id{};
  ucred peer{};
  Scheduler::Time opened_at;
  Send send;

  // From `Hello`.
  std::string label;
  History::Subject subject;
  uint64_t build = 0;
  unsigned job_limit = 0;
  uint64_t compiler = 0;

  // What the command slot is for.
  Step command;
  // Set in State::kRunningPlan.
  std::optional<ScheduledPlan> plan;

  std::optional<RequestId> parent_request;
  unsigned child_count = 0;

  // Whether the last sample of /proc found the launcher stopped or blocked, which can happen in any active
  // state.
  bool is_paused = false;
  // Advances only while `has_local_work`.
  IdleTimer idle_timer;

 private:
  State state_ = State::kConnected;
  Duration accounted_cpu_time_{};
};

}  // namespace archmux
