#include "client/process/detach.h"

#include <fcntl.h>
#include <sched.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include <csignal>
#include <cstring>

#include "proto/base/fd.h"

namespace archmux {
namespace {

[[noreturn]] void run_in_new_session(const std::function<void()>& body, int output) try {
  ::setsid();
  if (::fork() != 0) ::_exit(0);
  int null = ::open("/dev/null", O_RDWR);
  if (null < 0) ::_exit(1);
  ::dup2(output >= 0 ? output : null, STDOUT_FILENO);
  ::dup2(null, STDIN_FILENO);
  ::dup2(null, STDERR_FILENO);
  ::closefrom(STDERR_FILENO + 1);
  sigset_t empty_mask{};
  ::sigprocmask(SIG_SETMASK, &empty_mask, nullptr);
  body();
  ::_exit(0);
} catch (const std::exception&) {
  // Unwinding would run the parent's destructors in the forked child.
  ::_exit(1);
}

}  // namespace

void run_detached(const std::function<void()>& body, int output) {
  pid_t child = check_syscall(::fork(), "cannot start a process");
  if (child == 0) run_in_new_session(body, output);
  ::waitpid(child, nullptr, 0);
}

void exec_as_service(const Command& program) {
  if (::chdir("/") != 0) return;
  ::umask(S_IRWXG | S_IRWXO);
  cpu_set_t all_cpus;
  std::memset(&all_cpus, 0xff, sizeof all_cpus);
  ::sched_setaffinity(0, sizeof all_cpus, &all_cpus);
  program.exec();
}

}  // namespace archmux
