// ARCHMUX_VERIFY: runs the plain compiler too, and compares every byte.
//
// The split run takes the plain run's temporary names, so nothing needs masking. A random module id or a time
// shows as two plain runs that differ. Both sides then run again with a fixed seed and time. What two such
// plain runs still disagree on cannot be compared, and is reported as such.
#pragma once

#include "client/launcher/plan_runner.h"

namespace archmux {

// Like `run_plan`. After a difference the status is 1, and the outputs are left under other names.
SplitResult run_verified(RequestState& request, Driver& driver, const Compilation& compilation);

// Likewise for a result from the cache. Returns nullopt if the command must be compiled after all.
std::optional<ProcessResult> verify_hit(RequestState& request, const Command& command, cache::Hit& hit);

// If a comparison was begun and not completed, says so on standard error and in the outcome. Call it once the
// command has ended.
void report_unverified(RequestState& request);

}  // namespace archmux
