// Identifies the build that started this launcher, and its job limit.
#pragma once

#include <sys/types.h>

#include <string>
#include <string_view>

#include "toolchains/build_flags.h"

namespace archmux {

struct Build {
  uint64_t key = 0;
  unsigned jobs = 0;  // Zero: no limit.
  std::string jobserver;
  pid_t make = 0;  // The nearest ancestor that is a make, or zero.

  static Build find_current(std::string_view makeflags);
};

}  // namespace archmux
