// Samples this process and its descendants in /proc, to detect that they are stopped or idle.
#pragma once

#include <chrono>

#include "proto/base/idle_timer.h"

namespace archmux {

class ActivityMonitor {
 public:
  // Takes a sample, unless the last one is under half a second old. Where /proc belongs to another PID
  // namespace, the descendants always count as active.
  void update();

  const IdleTimer& get_idle_timer() const { return idle_timer_; }
  bool has_descendants() const { return has_descendants_; }
  // Whether a signal or a debugger has stopped a descendant, and no other is runnable.
  bool is_stopped() const { return is_stopped_; }

 private:
  std::chrono::steady_clock::time_point sample_time_ = std::chrono::steady_clock::now();
  std::chrono::milliseconds cpu_time_{};
  IdleTimer idle_timer_;
  bool has_descendants_ = false;
  bool is_stopped_ = false;
};

}  // namespace archmux
