// Runs a command that is not split, inside the budget, and through the cache where that is possible.
#pragma once

#include "client/launcher/request_state.h"

namespace archmux {

// `reason` is why `command` is not split.
ProcessResult run_unsplit(RequestState& request, Command command, Reason reason);

// Whether the result of a traced `run` of the plain compiler may be due to archmux, so that the compiler must
// run again without it. A run that has consumed a pipe cannot be repeated.
bool needs_untraced_rerun(const cache::TracedRun& run);

// Stores a whole run of the plain compiler, if it succeeded.
void store_unsplit_result(RequestState& request, const cache::TracedRun& run, const cache::FileScope& scope);

}  // namespace archmux
