#include "client/launcher/cache_maintenance.h"

#include <sys/resource.h>

#include "client/ipc/daemon_socket.h"
#include "client/process/detach.h"

namespace archmux {

void report_earlier_hits(cache::Cache& cache) {
  cache::CacheStatistics& statistics = cache.get_statistics();
  int64_t hit_count = statistics.take(cache::CacheStatistics::kUnreported);
  if (hit_count > 0 && !report_hits(hit_count))
    statistics.add(cache::CacheStatistics::kUnreported, hit_count);
  statistics.save();
}

void trim_in_background(cache::Cache& cache) try {
  cache::LocalStorage& storage = cache.get_local_storage();
  cache.get_statistics().save();
  if (!storage.is_over_limit() || !storage.try_lock_for_trim()) return;
  run_detached([&] {
    constexpr int kLowestPriority = 19;
    // Compiles add entries meanwhile, and statistics that cannot be written stay over the limit.
    constexpr int kMaxScanCount = 4;
    ::setpriority(PRIO_PROCESS, 0, kLowestPriority);
    Fd lock = storage.try_lock_for_trim();
    // A tenth stays free, so that the next compile does not start another scan.
    for (int scan = 0; scan < kMaxScanCount && lock && storage.is_over_limit(); ++scan)
      storage.trim(storage.get_size_limit() / 10 * 9);
  });
} catch (const std::system_error&) {
  // No process could be started. The next compile tries again.
  return;
}

}  // namespace archmux
