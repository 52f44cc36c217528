// Runs a plan: starts a process for each step that the daemon grants, and passes what happens to the state
// machine, the output publisher and the daemon session. Without a daemon it runs one step at a time, until it
// finds one.
#pragma once

#include "client/launcher/plan_state_machine.h"
#include "client/launcher/request_state.h"

namespace archmux {

// The plain compiler's exit status and unmerged output, or why the plan was abandoned.
using SplitResult = std::expected<ProcessResult, SplitError>;

// Runs the plan of `compilation` with `executor`, prints its output unless `is_silent`, and stores the
// command's result in the cache. The request must hold a slot. Throws after a system error.
SplitResult run_plan(RequestState& request, Compilation& compilation, Executor& executor,
                     bool is_silent = false);

}  // namespace archmux
