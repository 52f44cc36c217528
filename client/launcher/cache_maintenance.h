#pragma once

#include "client/cache/cache.h"

namespace archmux {

// Reports to the daemon the hits that happened while none ran.
void report_earlier_hits(cache::Cache& cache);

// Saves the statistics. If the cache is over its size limit, trims it in a process that nobody waits for.
void trim_in_background(cache::Cache& cache);

}  // namespace archmux
