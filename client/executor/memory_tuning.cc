#include "client/executor/memory_tuning.h"

#include "client/process/injection.h"
#include "client/process/limits.h"

namespace archmux {

void tune_memory(Command& command) {
  // Compilers allocate much and free little: grow the heap in large increments, on huge pages, and never trim
  // it.
  constexpr std::string_view kTunables =
      "glibc.malloc.hugetlb=1:glibc.malloc.top_pad=67108864:glibc.malloc.trim_threshold=4000000000:"
      "glibc.malloc.mmap_threshold=33554432:glibc.malloc.tcache_count=4096";
  Environment& environment = command.environment;
  // A padded heap could exceed a limit that the plain compiler stays under.
  bool has_memory_limit =
      get_resource_limit(RLIMIT_AS) != RLIM_INFINITY || get_resource_limit(RLIMIT_DATA) != RLIM_INFINITY;
  // The trace library removes these settings from the environment of a program that they would disturb.
  if (has_memory_limit || is_foreign_program(command.path.c_str()) || !environment.preload("trace")) return;
  // The caller's settings take precedence: glibc uses the last value of a tunable, and the first library.
  std::string caller_tunables = environment.get("GLIBC_TUNABLES");
  environment.inject("GLIBC_TUNABLES",
                     std::string(kTunables) + (caller_tunables.empty() ? "" : ":" + caller_tunables));
  environment.preload("hugepages");
}

}  // namespace archmux
