// The slots of a command that runs unsplit, and their inheritance by launchers that the command starts.
#pragma once

#include <functional>

#include "client/launcher/request_state.h"

namespace archmux {

// Waits until `command` may start, and adapts its arguments and environment to the granted slots. `reason` is
// why it runs unsplit. Returns a heartbeat that the caller must invoke about once a second while `command`
// runs, and keep until it has ended.
std::function<void()> acquire_command_slots(RequestState& request, Command& command, Reason reason);

// For a launcher that runs under another: returns the request whose slot it inherits, from the value of
// kNestedVariable. Returns zero if it has a slot already, as part of a step or of a compiler's own work.
uint64_t parse_parent_request(std::string_view nested_value);

}  // namespace archmux
