#pragma once

#include <string>

#include "client/ctl/daemon_client.h"

namespace archmux {

// Returns `records` in the JSON trace format that Perfetto opens, with one track for each slot.
std::string format_trace(const Records& records);

}  // namespace archmux
