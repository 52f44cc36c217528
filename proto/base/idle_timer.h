// Detects a process tree that waits instead of computing, even if it polls. Such a tree must not keep a slot
// or a lock, because it may be waiting for a command that needs them.
#pragma once

#include <algorithm>
#include <chrono>

namespace archmux {

class IdleTimer {
 public:
  using Duration = std::chrono::milliseconds;
  static constexpr Duration kTimeout{15'000};

  // Adds an interval of length `elapsed`, in which the tree used `cpu_time`. `is_runnable` is whether one of
  // its processes was running, queued for a CPU or in disk I/O at the interval's end. The timer advances
  // while the tree uses under a quarter of a CPU and is runnable in under half of the samples, and otherwise
  // runs backwards.
  void add_sample(Duration elapsed, Duration cpu_time, bool is_runnable) {
    Duration credit = std::max(4 * cpu_time, is_runnable ? 2 * elapsed : Duration::zero());
    idle_time_ = std::clamp(idle_time_ + elapsed - credit, Duration::zero(), kTimeout + kHysteresis);
  }

  Duration get_remaining_time() const { return std::max(kTimeout - idle_time_, Duration::zero()); }
  bool has_expired() const { return idle_time_ >= kTimeout; }

 private:
  // One sample that catches a polling loop at work must not end the idle state.
  static constexpr Duration kHysteresis{1'500};

  Duration idle_time_{};
};

}  // namespace archmux
