// A supervisor is the process between the launcher and a subprocess. If the launcher is killed, it terminates
// all of the subprocess's descendants and exits.
#pragma once

#include <sys/resource.h>
#include <sys/types.h>

#include <csignal>
#include <functional>

#include "proto/base/fd.h"

namespace archmux {

// Tells `supervisor` to send `signal` to all its descendants; 0 means a cancellation, with SIGTERM. Processes
// that handle the signal get a grace period before SIGKILL.
void terminate_subprocess(pid_t supervisor, int signal);

// Tells `supervisor` to send `signal` to its direct child only, which decides whether and when to exit.
void forward_signal(pid_t supervisor, int signal);

struct SupervisorReport {
  pid_t child = 0;
  int wait_status = 0;
  rusage usage{};
};

// Starts a supervisor whose child exits with the result of `body`. It then reports on `report_pipe`.
pid_t start_supervisor(const std::function<int()>& body, Fd report_pipe, const std::string& name_suffix);

// Kills the orphaned descendants of a killed `supervisor`. Call this before reaping the supervisor.
void kill_orphans(pid_t supervisor);

}  // namespace archmux
