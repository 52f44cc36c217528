// Termination signals are blocked and raised as an exception by `wait_for_events`, so that destructors
// terminate the children and remove temporary files before the signal ends this process.
#pragma once

#include <poll.h>

#include <chrono>
#include <csignal>
#include <optional>
#include <vector>

namespace archmux {

// Not a std::exception, so that no handler treats it as a recoverable error.
struct Interrupted {
  int signal;
};

sigset_t make_signal_set(std::initializer_list<int> signals);

// Signals that the caller ignores, as under `nohup`, stay ignored.
void block_signals();
const sigset_t& get_blocked_signals();
// Returns the signal that interrupted this process, or 0.
int get_interrupting_signal();
// Restores the signal mask that this process started with. Call it in a forked child.
void restore_signal_mask();

// Blocks until one of `descriptors` is ready or `timeout` expires. Throws Interrupted.
void wait_for_events(std::vector<pollfd> descriptors, std::optional<std::chrono::milliseconds> timeout);

[[noreturn]] void exit_by_signal(int signal);

}  // namespace archmux
