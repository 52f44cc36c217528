#include "client/executor/wrapping_executors.h"

namespace archmux {

JobResult RemoteExecutor::execute(const Job& job, const ExecutionOptions& options) {
  bool is_remote = options.location == ExecutionLocation::kRemote;
  const RemoteAction* action = is_remote ? get_job_cache().get_remote_action(job) : nullptr;
  auto result = action != nullptr ? action->execute(options.heartbeat) : std::nullopt;
  return result ? std::move(*result) : get_inner().execute(job, options);
}

}  // namespace archmux
