#pragma once

#include <functional>

#include "client/process/command.h"

namespace archmux {

// Runs `body` in a new session, so that it outlives this process and no build tool waits for it. It inherits
// no descriptor but `output`, as its standard output. Throws if fork fails.
void run_detached(const std::function<void()>& body, int output = -1);

// Executes `program` with the working directory, umask and CPU affinity reset, as later builds use it too.
void exec_as_service(const Command& program);

}  // namespace archmux
