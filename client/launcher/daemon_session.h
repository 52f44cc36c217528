// The messages that a launcher sends to the daemon about one plan. Without a daemon they are dropped.
#pragma once

#include "client/launcher/daemon_connection.h"
#include "client/launcher/plan_state_machine.h"

namespace archmux {

class DaemonSession {
 public:
  DaemonSession(DaemonConnection& connection, const Compilation& compilation)
      : connection_(connection), compilation_(compilation) {}

  // Has the daemon expand the dry-run output. Returns why the plan must not run, or NO_REASON.
  Reason open();
  // Declares a plan that is under way to a daemon that has just been found.
  void resume(const Resumption& resumption);

  void report_step(StepId step, bool succeeded, const StepState& state);
  void return_step(StepId step, StepReturned::Cause cause);
  void report_free_token();

 private:
  DaemonConnection& connection_;
  const Compilation& compilation_;
};

}  // namespace archmux
