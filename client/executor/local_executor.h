// Runs a job's tool as a traced subprocess, and collects its dependencies. It ends every chain of executors.
#pragma once

#include "client/executor/executor.h"

namespace archmux {

class LocalExecutor final : public Executor {
 public:
  explicit LocalExecutor(ExecutorConfig config) : config_(std::move(config)) {}

  JobResult execute(const Job& job, const ExecutionOptions& options) override;

  // Runs the tool once, and returns its trace whatever its exit status.
  cache::TracedRun trace_tool(const Job& job, Streams streams, const ExecutionOptions& options = {}) const;

 private:
  cache::TracedRun run_tool(const Job& job, const ExecutionOptions& options) const;
  bool collects_dependencies(const Job& job) const {
    return config_.cache != nullptr && job.uncacheable_reason == NO_REASON;
  }

  ExecutorConfig config_;
};

// Returns `environment` with the variables of `job`.
Environment make_job_environment(const Job& job, Environment environment);

// Sets the program of a job that the plain driver runs through a shell, by the shell's search of PATH in
// `environment`. The program stays empty for a script, whose environment a shell would filter.
void resolve_program(Job& job, const Environment& environment);

RunSummary summarize_run(const cache::TracedRun& run, const Environment& environment);

}  // namespace archmux
