// The executors that wrap another. Each answers the jobs that it can, and passes the others on.
#pragma once

#include "client/executor/job_cache.h"

namespace archmux {

class WrappingExecutor : public Executor {
 public:
  WrappingExecutor(std::unique_ptr<Executor> inner, std::shared_ptr<JobCache> job_cache)
      : inner_(std::move(inner)), job_cache_(std::move(job_cache)) {}

 protected:
  Executor& get_inner() const { return *inner_; }
  JobCache& get_job_cache() const { return *job_cache_; }

 private:
  std::unique_ptr<Executor> inner_;
  std::shared_ptr<JobCache> job_cache_;
};

// Answers a job from the cache, or else passes it on and stores its result. While one process runs a job, the
// same job in another process gets the outcome BUSY.
struct CachingExecutor final : WrappingExecutor {
  using WrappingExecutor::WrappingExecutor;
  JobResult execute(const Job& job, const ExecutionOptions& options) override;
};

// Runs a clang compile job as a frontend stage and a backend stage, and skips the backend stage if the cache
// has a result for the same bitcode. Wherever the stages could give another result than the whole job, that
// runs.
struct TwoStageExecutor final : WrappingExecutor {
  using WrappingExecutor::WrappingExecutor;
  JobResult execute(const Job& job, const ExecutionOptions& options) override;
};

// Runs a job that was granted no slot on a remote worker. If that fails, the job is passed on, because only a
// local run may confirm a failure.
struct RemoteExecutor final : WrappingExecutor {
  using WrappingExecutor::WrappingExecutor;
  JobResult execute(const Job& job, const ExecutionOptions& options) override;
};

}  // namespace archmux
