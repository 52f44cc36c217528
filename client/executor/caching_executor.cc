#include "client/cache/in_flight_lock.h"
#include "client/executor/wrapping_executors.h"

namespace archmux {

JobResult CachingExecutor::execute(const Job& job, const ExecutionOptions& options) {
  JobKeys keys = compute_job_keys(job);
  if (keys.empty()) return get_inner().execute(job, options);
  cache::Cache& cache = get_job_cache().get_cache();
  // The lock comes first, so that no result can arrive between the lookup and the lock.
  cache::InFlightLock lock(cache.get_local_storage().get_lock_path(keys.back().digest));
  std::optional<JobResult> result = get_job_cache().find(job, keys);
  if (!result) {
    if (lock.is_busy()) return {cache::StepReport::BUSY};
    ExecutionOptions inner_options = options;
    inner_options.heartbeat = [&] { lock.renew(); };
    result = get_inner().execute(job, inner_options);
    get_job_cache().store(job, keys, *result, options.location);
  }
  if (result->is_complete()) cache.count_lookup(job.kind, result->outcome == cache::StepReport::CACHED);
  return std::move(*result);
}

}  // namespace archmux
