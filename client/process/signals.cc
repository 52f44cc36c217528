#include "client/process/signals.h"

#include <sys/resource.h>
#include <sys/signalfd.h>

#include "proto/base/fd.h"

namespace archmux {
namespace {

struct SignalState {
  sigset_t blocked{};
  sigset_t original_mask{};
  int descriptor = -1;
  int received = 0;
};

SignalState signal_state;

}  // namespace

sigset_t make_signal_set(std::initializer_list<int> signals) {
  sigset_t signal_set{};
  for (int signal : signals) sigaddset(&signal_set, signal);
  return signal_set;
}

void block_signals() {
  ::sigprocmask(SIG_BLOCK, nullptr, &signal_state.original_mask);
  for (int signal : {SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGPIPE, SIGALRM, SIGUSR1, SIGXFSZ}) {
    struct sigaction action{};
    ::sigaction(signal, nullptr, &action);
    if (action.sa_handler != SIG_IGN && sigismember(&signal_state.original_mask, signal) == 0)
      sigaddset(&signal_state.blocked, signal);
  }
  // While SIGCHLD is ignored, waitpid reports no exit status.
  std::signal(SIGCHLD, SIG_DFL);
  signal_state.descriptor = ::signalfd(-1, &signal_state.blocked, SFD_CLOEXEC | SFD_NONBLOCK);
  if (signal_state.descriptor >= 0) ::sigprocmask(SIG_BLOCK, &signal_state.blocked, nullptr);
}

const sigset_t& get_blocked_signals() { return signal_state.blocked; }

int get_interrupting_signal() { return signal_state.received; }

void restore_signal_mask() { ::sigprocmask(SIG_SETMASK, &signal_state.original_mask, nullptr); }

void wait_for_events(std::vector<pollfd> descriptors, std::optional<std::chrono::milliseconds> timeout) {
  descriptors.push_back({signal_state.descriptor, POLLIN, 0});
  ::poll(descriptors.data(), descriptors.size(), timeout ? static_cast<int>(timeout->count()) : -1);
  signalfd_siginfo info{};
  if (::read(signal_state.descriptor, &info, sizeof info) == sizeof info) {
    signal_state.received = static_cast<int>(info.ssi_signo);
    throw Interrupted{signal_state.received};
  }
}

void exit_by_signal(int signal) {
  // This process's core file would overwrite the compiler's.
  rlimit no_core{};
  ::setrlimit(RLIMIT_CORE, &no_core);
  std::signal(signal, SIG_DFL);
  sigset_t signal_set = make_signal_set({signal});
  ::sigprocmask(SIG_UNBLOCK, &signal_set, nullptr);
  ::raise(signal);
  ::_exit(128 + signal);
}

}  // namespace archmux
