// The subcommands that query or control the daemon. Each throws if none is running or if it returns an error.
#pragma once

#include "proto/control.pb.h"

namespace archmux {

void print_status(bool json);
// If standard output is a terminal, refreshes the display until a signal arrives.
void print_top(bool json);
void print_stats(bool json, bool zero);
void change_budget(const control::SetRequest& request, bool json);
// Returns once the daemon has exited.
void stop_daemon(unsigned drain_seconds, bool json);

}  // namespace archmux
