// A hermetic job as an action of a Remote Execution API server, for its cache and for its workers. The action
// carries the tool, its loader and all its libraries. Its files have neutral names, so that equal jobs are
// equal actions on every host.
#pragma once

#include "client/executor/executor.h"

namespace archmux {

class RemoteAction {
 public:
  // Returns null unless there is a server, and it could run `job` exactly as it would run locally.
  static std::unique_ptr<RemoteAction> create(const Job& job, const ExecutorConfig& config);
  RemoteAction(cache::Cache& cache, cache::FileScope scope)
      : cache_(cache), client_(*cache.get_remote_client()), scope_(std::move(scope)) {}

  // These write the outputs. They return nullopt after a miss or any failure.
  std::optional<JobResult> look_up() const;
  std::optional<JobResult> execute(const std::function<void()>& heartbeat) const;
  // Writes a local `result` to the server's cache, if its dependencies confirm that the job was hermetic.
  void upload(const JobResult& result) const;

 private:
  bool add_tool(const Job& job, const ExecutorConfig& config);
  bool add_files_and_arguments(const Job& job);
  std::optional<JobResult> restore(std::optional<cache::Result> result,
                                   cache::StepReport::Outcome outcome) const;

  cache::Cache& cache_;
  RemoteClient& client_;
  cache::FileScope scope_;
  remote::Task task_;
  cache::Dependencies tool_dependencies_;
  PathMapper path_mapper_;
};

}  // namespace archmux
