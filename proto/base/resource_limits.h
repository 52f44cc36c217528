// The limits that the affinity, the control groups (v1 and v2) and the RAM put on this process.
#pragma once

#include <sched.h>

#include <string>
#include <string_view>

#include "proto/base/strings.h"
#include "proto/wire.pb.h"

namespace archmux {

class ControlGroups {
 public:
  // `memberships` is the text of /proc/PID/cgroup.
  ControlGroups(std::string_view memberships, const std::string& root);
  static ControlGroups open_current();

  // Lowers each of `resource_limits` to the smallest limit of any group. CPU quotas are rounded up.
  void apply_limits(ResourceLimits& resource_limits) const;
  // Returns the smallest free memory of any group, at most `upper_bound`. Reclaimable memory counts as free.
  int64_t get_available_memory(int64_t upper_bound) const;

 private:
  // Each group's directory, and those of its ancestors.
  Strings cpu_directories_;
  Strings memory_directories_;
};

cpu_set_t get_own_affinity();
ResourceLimits get_own_resource_limits();

}  // namespace archmux
