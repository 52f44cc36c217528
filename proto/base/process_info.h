// Reads process information from /proc.
#pragma once

#include <sys/types.h>

#include <chrono>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace archmux {

// The name of each step's supervisor process, followed by the step's id. The daemon uses it to attribute
// memory to steps, in any PID namespace.
inline constexpr std::string_view kSupervisorName = "step-guard";

// The name of the process that returns a killed launcher's jobserver tokens.
inline constexpr const char* kTokenWatchdogName = "token-keeper";

struct ProcessInfo {
  pid_t id = 0;
  std::string name;
  char state = 0;
  pid_t parent = 0;
  std::chrono::milliseconds cpu{};  // Includes the children that it has reaped.
  int64_t start_tick = 0;
  int64_t resident = 0;

  // Returns nullopt if process `id` has exited, or /proc hides it.
  static std::optional<ProcessInfo> read(pid_t id);
};

// False if /proc belongs to another PID namespace, where the same ids denote other processes.
bool is_proc_in_own_namespace();
std::vector<pid_t> list_all_processes();

std::chrono::milliseconds convert_ticks(int64_t ticks);

}  // namespace archmux
