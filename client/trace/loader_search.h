// Repeats the dynamic loader's search for a tool's libraries, which cannot be traced.
#pragma once

#include "client/trace/dependency_collector.h"
#include "client/trace/traced_run.h"

namespace archmux::cache {

// Adds each path at which a new library would override a loaded one. Returns SPECIAL_INPUT if it cannot.
Reason add_loader_search(const std::vector<Invocation>& invocations, DependencyCollector& collector);

// Returns the paths that /etc/ld.so.cache lists for the NUL-separated `names`, in the loader's order.
std::string find_in_loader_cache(const std::string& names);

}  // namespace archmux::cache
