#pragma once

#include "client/drivers/parallelism.h"
#include "client/launcher/build.h"
#include "client/launcher/command_cache.h"
#include "client/launcher/daemon_connection.h"
#include "client/settings/settings.h"

namespace archmux {

// What the parts of the launcher share while they handle one command.
struct RequestState {
  Settings settings;
  DaemonConnection daemon;
  Finished outcome;
  Build build;
  CommandThreads threads;
  // Set unless the cache is off.
  std::optional<CommandCache> command_cache;
  // What a plan has printed, unmerged. A later plan or the plain compiler does not print it again.
  ProcessResult printed;
  // Why ARCHMUX_VERIFY has not completed a comparison that it began. Empty if it has, or began none.
  std::string unverified_cause;
};

}  // namespace archmux
