#pragma once

#include <sys/resource.h>

namespace archmux {

// Returns this process's soft limit for `resource`, an RLIMIT_ constant, or 0 if it cannot be read.
inline rlim_t get_resource_limit(int resource) {
  rlimit limit{};
  ::getrlimit(static_cast<decltype(RLIMIT_AS)>(resource), &limit);
  return limit.rlim_cur;
}

}  // namespace archmux
