// Measures how many of the daemon's CPUs other programs keep busy: the busy time of one interval, minus the
// steps' own CPU time.
#pragma once

#include <algorithm>
#include <utility>

#include "scheduler/scheduler.h"

namespace archmux {

class ForeignLoad {
 public:
  void add_own_cpu_time(Duration used) { own_cpu_time_ += used; }

  // Returns the foreign load of the interval of length `elapsed` in whole CPUs, rounded down, and starts the
  // next interval.
  unsigned end_interval(Duration busy, Duration elapsed) {
    // The kernel counts in ticks, so a fully busy program shows as slightly under one CPU.
    Duration foreign = busy - std::exchange(own_cpu_time_, {}) + elapsed / 5;
    return elapsed > Duration::zero() ? std::max<int64_t>(foreign / elapsed, 0) : 0;
  }

 private:
  Duration own_cpu_time_{};
};

}  // namespace archmux
