#pragma once

#include "client/process/subprocess.h"

namespace archmux {

// Whether archmux's preloaded libraries or malloc settings may have caused `process_result`. If so, do not
// print it, and rerun the tool after `Environment::remove_injections`.
bool may_be_injection_failure(const ProcessResult& process_result);

}  // namespace archmux
