#pragma once

#include "client/process/subprocess.h"
#include "client/settings/settings.h"

namespace archmux {

// Runs one compiler command: from the cache, split or unsplit. `parent_request` is the request whose slot it
// inherits, or zero. When this returns, no child and no scratch file is left, and the launcher should die of
// the result's signal, if it has one.
ProcessResult run_request(const Command& command, const Settings& settings, uint64_t parent_request);

}  // namespace archmux
