// A command that reads a pipe must not wait for a slot while the pipe's writer is blocked in one, and should
// not hold a slot while the writer waits for one.
#pragma once

#include "client/process/command.h"

namespace archmux {

// If `command` reads standard input and that is a pipe, waits until the writer has closed it, or for a
// timeout. If the pipe fills up, standard input is replaced by a pipe from a process that buffers the data.
void wait_for_piped_input(const Command& command);

}  // namespace archmux
