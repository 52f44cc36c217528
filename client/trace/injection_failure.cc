#include "client/trace/injection_failure.h"

#include <csignal>

#include "client/process/limits.h"
#include "proto/endpoint.h"
#include "toolchains/diagnostics.h"

namespace archmux {
namespace {

// Under a resource limit, or when two libraries interpose one function, a tool may report any error.
bool is_constrained_environment() {
  constexpr rlim_t kMinDescriptorLimit = 256;
  return get_resource_limit(RLIMIT_AS) != RLIM_INFINITY || get_resource_limit(RLIMIT_DATA) != RLIM_INFINITY ||
         get_resource_limit(RLIMIT_CPU) != RLIM_INFINITY ||
         get_resource_limit(RLIMIT_NOFILE) < kMinDescriptorLimit ||
         !get_environment_variable("LD_PRELOAD").empty() || !get_environment_variable("LD_AUDIT").empty();
}

}  // namespace

bool may_be_injection_failure(const ProcessResult& process_result) {
  if (mentions_preloaded_library(process_result.err)) return true;
  if (process_result.succeeded()) return false;
  int signal = process_result.status - 128;
  // Another process has terminated the tool deliberately.
  if (contains(std::array{SIGKILL, SIGTERM, SIGINT, SIGHUP, SIGQUIT}, signal) ||
      reports_killed_child(process_result.err))
    return false;
  return contains(std::array{SIGSEGV, SIGBUS, SIGILL, SIGABRT, SIGFPE, SIGSYS, SIGTRAP}, signal) ||
         process_result.status == kExitNotFound || reports_crash(process_result.err) ||
         reports_resource_exhaustion(process_result.err) || is_constrained_environment();
}

}  // namespace archmux
