#pragma once

#include "daemon/config.h"
#include "daemon/rpc/socket_file.h"

namespace archmux {

// Serves launchers, the control API and HTTP on one thread, until a signal, a stop request or the idle
// timeout.
void run_server(const ConfigSources& sources, const Config& config, SocketFile& socket,
                const std::string& state_directory);

}  // namespace archmux
