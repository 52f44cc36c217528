#pragma once

#include <chrono>
#include <string>

#include "client/process/command.h"
#include "proto/wire.pb.h"

namespace archmux {

// Appends one line for a request to ARCHMUX_LOG's file. `status` is as a shell reports it.
void log_request(const std::string& path, const Command& command, const Finished& outcome, int status,
                 std::chrono::milliseconds duration);

}  // namespace archmux
