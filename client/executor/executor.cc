#include "client/executor/executor.h"

#include "client/executor/local_executor.h"
#include "client/executor/wrapping_executors.h"

namespace archmux {

std::unique_ptr<Executor> make_executor(const ExecutorConfig& config) {
  std::unique_ptr<Executor> executor = std::make_unique<LocalExecutor>(config);
  if (config.cache == nullptr) return executor;
  auto job_cache = std::make_shared<JobCache>(config);
  executor = std::make_unique<RemoteExecutor>(std::move(executor), job_cache);
  executor = std::make_unique<TwoStageExecutor>(std::move(executor), job_cache);
  return std::make_unique<CachingExecutor>(std::move(executor), job_cache);
}

}  // namespace archmux
