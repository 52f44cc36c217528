// The clock, random numbers, process ids and the host's name as inputs of a wrapper. Compilers read them too,
// but only for timers and temporary names.
#pragma once

#include "client/trace/dependency_collector.h"
#include "client/trace/traced_run.h"

namespace archmux::cache {

// Whether `invocation` is of a user's program or script, and not of a compiler's own tool.
bool is_wrapper(const Invocation& invocation);

// Returns TIME_MACRO if one of `wrappers` read a volatile value. Adds HOST_IDENTITY if one depends on it.
Reason check_volatile_inputs(const std::vector<Invocation>& wrappers, DependencyCollector& collector);

}  // namespace archmux::cache
