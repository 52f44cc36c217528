#include "client/process/supervisor.h"

#include <sys/prctl.h>
#include <sys/wait.h>

#include <map>

#include "client/process/command.h"
#include "client/process/files.h"
#include "client/process/signals.h"
#include "proto/base/process_info.h"
#include "proto/base/strings.h"

namespace archmux {
namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

// Sent to a supervisor with the signal for `terminate_subprocess` as its value, or the negated signal for
// `forward_signal`. Those signals, if sent directly, would merge with ones sent to the whole process group.
constexpr int kControlSignal = SIGUSR2;

// The delay before SIGKILL: if no process handles the signal, after a cancellation, and after an
// interruption. The daemon expects a cancelled step to end within 5 s.
constexpr auto kMinimumGrace = 250ms;
constexpr auto kCancellationGrace = 3s;
constexpr auto kInterruptionGrace = 20s;
// Bounds the wait for a process that cannot be killed, for lack of permission or in uninterruptible sleep.
constexpr auto kKillTimeout = 5s;

// True in a supervisor's descendants.
bool has_outer_supervisor = false;

bool has_signal_handler(pid_t process, int signal) {
  constexpr std::string_view kField = "SigCgt:\t";
  std::string status = read_file("/proc/" + std::to_string(process) + "/status").value_or("");
  size_t field = status.find(kField);
  return field != std::string::npos &&
         ((std::strtoull(status.c_str() + field + kField.size(), nullptr, 16) >> (signal - 1)) & 1) != 0;
}

// Consumes `signal` and returns true if it is pending, which means that the whole process group received it.
bool take_group_signal(int signal) {
  sigset_t signal_set = make_signal_set({signal});
  timespec no_wait{};
  return ::sigtimedwait(&signal_set, nullptr, &no_wait) == signal;
}

// Returns the children that `select_child` accepts (by default all), and their descendants.
std::vector<pid_t> list_descendants(const std::function<bool(const ProcessInfo&)>& select_child = {}) {
  if (!is_proc_in_own_namespace()) return {};
  std::multimap<pid_t, pid_t> children;
  for (pid_t id : list_all_processes()) {
    auto process = ProcessInfo::read(id);
    if (process && (process->parent != ::getpid() || !select_child || select_child(*process)))
      children.emplace(process->parent, id);
  }
  std::vector<pid_t> processes{::getpid()};
  for (size_t next = 0; next < processes.size(); ++next) {
    while (auto child = children.extract(processes[next])) processes.push_back(child.mapped());
  }
  processes.erase(processes.begin());
  return processes;
}

class Supervisor {
 public:
  Supervisor(pid_t child, bool is_nested) : report_{.child = child}, is_nested_(is_nested) {}

  SupervisorReport wait() {
    sigset_t awaited = make_signal_set({SIGCHLD, kControlSignal});
    std::optional<int> termination;
    while (!has_child_exited_ && !termination) {
      siginfo_t info{};
      if (::sigwaitinfo(&awaited, &info) == kControlSignal) termination = handle_control_signal(info);
      reap_children();
    }
    // After a normal exit, background processes such as sccache's server keep running.
    if (termination || (WIFSIGNALED(report_.wait_status) && !is_outer_supervisor_terminating()))
      terminate_descendants(termination.value_or(0));
    ::getrusage(RUSAGE_CHILDREN, &report_.usage);
    return report_;
  }

 private:
  // Returns the `signal` argument of `terminate_subprocess` if the descendants must be terminated.
  std::optional<int> handle_control_signal(const siginfo_t& info) {
    if (info.si_code != SI_QUEUE) {
      // The parent has died. If there is an outer supervisor, it terminates the parent's descendants.
      return is_nested_ ? std::nullopt : std::optional(0);
    }
    int signal = info.si_value.sival_int;
    if (signal >= 0) return signal;
    if (!take_group_signal(-signal)) ::kill(report_.child, -signal);
    return std::nullopt;
  }

  // An outer supervisor signals this process too, and applies the grace period itself.
  bool is_outer_supervisor_terminating() const {
    sigset_t pending{};
    ::sigpending(&pending);
    ::sigandset(&pending, &pending, &get_blocked_signals());
    return is_nested_ && ::sigisemptyset(&pending) == 0;
  }

  // Returns whether any child remains, including adopted orphans.
  bool reap_children() {
    for (int status = 0;;) {
      pid_t process = ::waitpid(-1, &status, WNOHANG);
      if (process <= 0) return process == 0;
      if (process != report_.child) continue;
      report_.wait_status = status;
      has_child_exited_ = true;
    }
  }

  std::vector<pid_t> list_processes() const {
    std::vector<pid_t> processes = list_descendants();
    if (processes.empty() && !has_child_exited_) processes.push_back(report_.child);
    return processes;
  }

  // `interruption` is the argument of `terminate_subprocess`.
  void terminate_descendants(int interruption) {
    auto start = Clock::now();
    int signal = interruption != 0 ? interruption : SIGTERM;
    // A second signal would interrupt a handler's cleanup.
    bool group_has_signal = take_group_signal(signal);
    // A handler may ignore the signal for the rest of its cleanup.
    std::vector<pid_t> handlers;
    for (pid_t process : reap_children() ? list_processes() : std::vector<pid_t>()) {
      if (has_signal_handler(process, signal)) handlers.push_back(process);
      if (!group_has_signal || ::getpgid(process) != ::getpgrp()) ::kill(process, signal);
      ::kill(process, SIGCONT);
    }
    auto grace = interruption != 0 ? kInterruptionGrace : kCancellationGrace;
    auto handles_signal = [&](pid_t process) {
      return contains(handlers, process) || has_signal_handler(process, signal);
    };
    sigset_t child_signal = make_signal_set({SIGCHLD});
    for (auto deadline = start + grace + kKillTimeout; reap_children() && Clock::now() < deadline;) {
      auto elapsed = Clock::now() - start;
      std::vector<pid_t> processes = elapsed >= kMinimumGrace ? list_processes() : std::vector<pid_t>();
      if (!processes.empty() && (elapsed >= grace || std::ranges::none_of(processes, handles_signal))) {
        for (pid_t process : processes) ::kill(process, SIGKILL);
        deadline = std::min(deadline, Clock::now() + kKillTimeout);
      }
      timespec poll_interval{.tv_nsec = std::chrono::nanoseconds(20ms).count()};
      ::sigtimedwait(&child_signal, nullptr, &poll_interval);
    }
    if (!has_child_exited_) report_.wait_status = SIGKILL;
  }

  SupervisorReport report_;
  bool is_nested_;
  bool has_child_exited_ = false;
};

int run_body(const std::function<int()>& body) try { return body(); } catch (const std::exception& error) {
  print_error(escape_unprintable(error.what()));
  return 1;
}

[[noreturn]] void run_supervisor(const std::function<int()>& body, Fd report_pipe, const std::string& name,
                                 pid_t launcher) try {
  ::prctl(PR_SET_CHILD_SUBREAPER, 1);
  ::prctl(PR_SET_PDEATHSIG, kControlSignal);
  // The name is not `archmux`, so that a supervisor survives `pkill -9 archmux` and cleans up.
  ::prctl(PR_SET_NAME, name.c_str());
  if (::getppid() != launcher) ::_exit(1);
  bool is_nested = std::exchange(has_outer_supervisor, true);
  pid_t child = check_syscall(::fork(), "cannot start a process");
  if (child == 0) {
    report_pipe.reset();
    ::prctl(PR_SET_PDEATHSIG, SIGKILL);
    restore_signal_mask();
    ::_exit(run_body(body));
  }
  SupervisorReport report = Supervisor(child, is_nested).wait();
  write_all(report_pipe.get(), {reinterpret_cast<const char*>(&report), sizeof report});
  ::_exit(0);
} catch (const std::exception&) {
  // Unwinding would run the launcher's destructors in the forked child.
  ::_exit(1);
}

}  // namespace

void terminate_subprocess(pid_t supervisor, int signal) {
  ::sigqueue(supervisor, kControlSignal, {.sival_int = signal});
  ::kill(supervisor, SIGCONT);
}

void forward_signal(pid_t supervisor, int signal) {
  ::sigqueue(supervisor, kControlSignal, {.sival_int = -signal});
}

void kill_orphans(pid_t supervisor) {
  siginfo_t exit_info{};
  ::waitid(P_PID, supervisor, &exit_info, WEXITED | WNOWAIT);
  auto supervisor_info = ProcessInfo::read(supervisor);
  // Older children were inherited through exec from the previous program.
  auto is_orphan = [&](const ProcessInfo& child) {
    return supervisor_info && child.start_tick >= supervisor_info->start_tick &&
           !starts_with_any(child.name, {kSupervisorName, kTokenWatchdogName});
  };
  for (auto start = Clock::now(); Clock::now() - start < kKillTimeout;) {
    std::vector<pid_t> orphans = list_descendants(is_orphan);
    if (orphans.empty()) return;
    for (pid_t process : orphans) ::kill(process, SIGKILL);
    for (pid_t process : orphans) ::waitpid(process, nullptr, WNOHANG);
  }
}

pid_t start_supervisor(const std::function<int()>& body, Fd report_pipe, const std::string& name_suffix) {
  sigset_t blocked = make_signal_set({SIGCHLD, kControlSignal});
  ::sigorset(&blocked, &blocked, &get_blocked_signals());
  sigset_t original_mask{};
  pid_t launcher = ::getpid();
  // Adopts orphans, so that `kill_orphans` finds them.
  ::prctl(PR_SET_CHILD_SUBREAPER, 1);
  ::sigprocmask(SIG_BLOCK, &blocked, &original_mask);
  pid_t supervisor = ::fork();
  if (supervisor == 0)
    run_supervisor(body, std::move(report_pipe), std::string(kSupervisorName) + name_suffix, launcher);
  ::sigprocmask(SIG_SETMASK, &original_mask, nullptr);
  return check_syscall(supervisor, "cannot start a process");
}

}  // namespace archmux
