#pragma once

#include "client/launcher/command_cache.h"
#include "client/launcher/plan_state_machine.h"

namespace archmux {

// Stores a split command that succeeded, with the dependencies of its dry run and of all its steps. `printed`
// has its output as the caller saw it. Returns why it is uncacheable, or NO_REASON.
Reason store_split_result(const CommandCache& command_cache, const Compilation& compilation,
                          const PlanStateMachine& machine, const ProcessResult& printed);

}  // namespace archmux
