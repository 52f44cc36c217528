#pragma once

#include <span>
#include <string>

#include "client/process/environment.h"

namespace archmux {

inline constexpr int kExitCannotRun = 126;
inline constexpr int kExitNotFound = 127;

// An executable's path, argument vector and environment.
struct Command {
  std::string path;
  Strings argv;
  Environment environment;

  // Returns a command that runs `command` with `sh -c`.
  static Command make_shell(const std::string& command, const Environment& environment);

  std::span<const std::string> args() const { return std::span(argv).subspan(1); }

  // Replaces this process. On failure, prints the error and returns kExitNotFound or kExitCannotRun.
  int exec() const;
  // Runs the command with its output discarded. Returns whether its exit status is 0.
  bool run_silently() const;
};

}  // namespace archmux
