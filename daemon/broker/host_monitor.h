// Measures the host, and each launcher's processes, from /proc.
#pragma once

#include <sys/types.h>

#include <chrono>
#include <map>
#include <set>
#include <unordered_map>

#include "proto/base/process_info.h"
#include "proto/base/resource_limits.h"
#include "scheduler/scheduler.h"

namespace archmux {

struct HostSample {
  struct Launcher {
    // The launcher and its steps are stopped, as after Ctrl-Z.
    bool stopped = false;
    // The launcher or a descendant is running, queued for a CPU or in disk I/O.
    bool is_runnable = false;
    // Excludes nested launchers.
    Bytes resident = 0;
    std::map<uint32_t, Bytes> resident_by_step;
    // Includes nested launchers.
    Duration cpu{};
    bool is_nested = true;
    bool has_nested = false;
  };

  // Omits launchers that /proc does not show.
  std::map<pid_t, Launcher> launchers;
  // Whether /proc shows other users' processes.
  bool sees_other_users = false;
  Duration elapsed{};
  // The total busy time of the daemon's CPUs since the previous sample.
  Duration busy{};
  Bytes available_memory = kAllMemory;
};

class HostMonitor {
 public:
  HostSample take_sample(const std::set<pid_t>& launchers);

 private:
  Duration read_busy_time() const;
  void invalidate_unrelated_processes(const std::set<pid_t>& launchers);

  cpu_set_t affinity_ = get_own_affinity();
  ControlGroups groups_ = ControlGroups::open_current();
  std::chrono::steady_clock::time_point last_time_ = std::chrono::steady_clock::now();
  Duration last_busy_ = read_busy_time();
  // Maps each process that descends from no launcher to its parent. These need not be read again.
  std::unordered_map<pid_t, pid_t> unrelated_processes_;
};

}  // namespace archmux
