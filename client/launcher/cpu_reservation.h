// Limits a command to as many CPUs as it has slots, if its thread count cannot be lowered instead.
#pragma once

#include <sched.h>

#include <vector>

#include "proto/base/fd.h"

namespace archmux {

class CpuReservation {
 public:
  // Selects `cpu_count` CPUs of this process's affinity, preferring those that no other reservation on the
  // host has.
  explicit CpuReservation(unsigned cpu_count);

  // Sets the affinity of the calling process, which its children inherit.
  void apply() const;

 private:
  cpu_set_t cpus_{};
  std::vector<Fd> locks_;
};

}  // namespace archmux
