#include "daemon/broker/request.h"

#include <utility>

namespace archmux {
namespace {

std::optional<Request::State> get_next_request_state(const Request& request, Request::Event event) {
  using enum Request::State;
  using enum Request::Event;
  switch (event) {
    case kRegister:
      if (request.get_state() == kConnected) return kRegistered;
      break;
    case kAcquire:
      if (request.is_active()) return request.has_started() ? kAwaitingSlot : kAwaitingFirstSlot;
      break;
    case kGrant:
      if (request.is_awaiting_slot()) return kHoldingSlot;
      break;
    case kTransferSlot:
      if (request.get_state() == kHoldingSlot) return kSlotInherited;
      break;
    case kReclaimSlot:
      if (request.is_running_command()) return kHoldingSlot;
      break;
    case kExpand:
      if (request.is_active()) return kRunningPlan;
      break;
    case kFinish:
      if (request.is_active()) return kFinished;
      break;
  }
  return std::nullopt;
}

}  // namespace

bool Request::transition(Event event) {
  auto next_state = get_next_request_state(*this, event);
  if (next_state) state_ = *next_state;
  return next_state.has_value();
}

bool Request::has_started() const {
  return parent_request.has_value() ||
         (state_ != State::kConnected && state_ != State::kRegistered && state_ != State::kAwaitingFirstSlot);
}

bool Request::is_remote(StepId step) const {
  return is_running(step) && plan->get_state(step) == ScheduledPlan::StepState::kRunningRemotely;
}

Duration Request::update_cpu_time(Duration total) {
  Duration previous = std::exchange(accounted_cpu_time_, std::max(total, accounted_cpu_time_));
  return accounted_cpu_time_ - previous;
}

}  // namespace archmux
