#include "client/process/command.h"

#include <fcntl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstring>

#include "client/process/files.h"

namespace archmux {
namespace {

std::vector<char*> make_pointer_array(const Strings& strings) {
  std::vector<char*> pointers;
  pointers.reserve(strings.size() + 1);
  for (const std::string& text : strings) pointers.push_back(const_cast<char*>(text.c_str()));
  pointers.push_back(nullptr);
  return pointers;
}

}  // namespace

Command Command::make_shell(const std::string& command, const Environment& environment) {
  return {"/bin/sh", {"sh", "-c", command}, environment};
}

int Command::exec() const {
  // Unlike execve, this also runs a script that has no `#!` line.
  ::execvpe(path.c_str(), make_pointer_array(argv).data(),
            make_pointer_array(environment.assignments()).data());
  int error = errno;
  print_error("cannot run " + escape_unprintable(path) + ": " + std::strerror(error));
  return error == ENOENT ? kExitNotFound : kExitCannotRun;
}

bool Command::run_silently() const {
  pid_t child = ::fork();
  if (child == 0) {
    int sink = ::open("/dev/null", O_WRONLY | O_CLOEXEC);
    for (int stream : {STDOUT_FILENO, STDERR_FILENO}) {
      if (sink >= 0) ::dup2(sink, stream);
    }
    ::_exit(exec());
  }
  int status = 0;
  return child > 0 && ::waitpid(child, &status, 0) == child && status == 0;
}

}  // namespace archmux
