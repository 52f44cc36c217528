#pragma once

#include "daemon/broker/request.h"

namespace archmux {

// Receives notifications about the steps of the broker's requests. The step kNoStep is the command slot.
class RequestObserver {
 public:
  virtual ~RequestObserver() = default;

  // May be called again while the step waits.
  virtual void on_step_ready(const Request& /*request*/, StepId /*step*/) {}
  virtual void on_step_started(const Request& /*request*/, StepId /*step*/) {}
  virtual void on_step_ended(const Request& /*request*/, StepId /*step*/, const StepEnded& /*how*/) {}
  // The launcher released the step, which will become ready again.
  virtual void on_step_returned(const Request& /*request*/, StepId /*step*/) {}
  // The request no longer has any running or queued step.
  virtual void on_request_released(const Request& /*request*/) {}
  virtual void on_request_closed(const Request& /*request*/) {}
};

}  // namespace archmux
