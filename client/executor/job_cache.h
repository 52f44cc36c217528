// Finds and stores the results of jobs, in the local and the shared tier. A hermetic job is shared as its
// RemoteAction, so that a worker's result and an uploaded one have the same key.
#pragma once

#include "client/executor/remote_action.h"

namespace archmux {

struct JobKey {
  // An index into `Job::key_specs`.
  size_t spec_index;
  cache::Digest digest;
};
using JobKeys = std::vector<JobKey>;

// Returns a key for each of the job's specs that applies to the current contents of its scratch inputs.
JobKeys compute_job_keys(const Job& job);

class JobCache {
 public:
  explicit JobCache(ExecutorConfig config) : config_(std::move(config)) {}

  cache::Cache& get_cache() const { return *config_.cache; }
  // Returns null unless a worker could run `job` exactly as it would run locally.
  const RemoteAction* get_remote_action(const Job& job);

  // Returns the stored result of `job`, and writes its outputs.
  std::optional<JobResult> find(const Job& job, const JobKeys& keys);
  // Stores a successful `result` under the first of `keys` that accepts it. `location` is where it was made.
  void store(const Job& job, const JobKeys& keys, const JobResult& result, ExecutionLocation location);

 private:
  std::optional<JobResult> find_in_tier(cache::Tier tier, const Job& job, const JobKeys& keys);
  // Returns the key and the stored form of `result`, or nullopt if it is uncacheable.
  std::optional<std::pair<cache::Digest, cache::Result>> store_locally(const Job& job, const JobKeys& keys,
                                                                       const JobResult& result);

  ExecutorConfig config_;
  // The last action is kept, because making one reads all its inputs.
  Strings action_arguments_;
  std::unique_ptr<RemoteAction> action_;
};

}  // namespace archmux
