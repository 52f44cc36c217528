// An Executor turns a Job into a JobResult. Each optimization is one executor that wraps another, and
// `make_executor` composes them. They run in the step's own process, so hashing and compression happen in
// parallel and inside the budget.
#pragma once

#include <memory>

#include "client/cache/cache.h"
#include "toolchains/job.h"

namespace archmux {

enum class ExecutionLocation {
  kLocal,
  // The job has a slot, but may be suspended so that a remote worker does the rest.
  kLocalAtFirst,
  // The job has no slot.
  kRemote,
};

// How one attempt at a job may run.
struct ExecutionOptions {
  ExecutionLocation location = ExecutionLocation::kLocal;
  // The number of the tool's threads that may run at once. Zero means no limit.
  unsigned thread_limit = 0;
  // From the last attempt that was suspended. Empty if none was.
  std::string_view checkpoint;
  // If set, it is called about once a second while a tool runs.
  std::function<void()> heartbeat;
};

// Whether `outcome` comes with a result and its output files, and is not a reason for another attempt.
inline bool has_result(cache::StepReport::Outcome outcome) {
  return outcome == cache::StepReport::RAN || outcome == cache::StepReport::CACHED;
}

struct JobResult {
  bool is_complete() const { return has_result(outcome); }

  cache::StepReport::Outcome outcome = cache::StepReport::RAN;
  // The exit status, output and resource usage. Only a local run has a trace.
  cache::TracedRun run;
  // The error is NO_REASON if the tool failed or the cache is off.
  OrReason<cache::Dependencies> dependencies = std::unexpected(NO_REASON);
  cache::OutputChecksums output_checksums;
  // The answer of `Job::detect_hidden_flags`, if the tool ran locally.
  std::optional<bool> has_hidden_flags;
  // With the outcome SUSPENDED: the state from which the next attempt continues.
  std::string checkpoint;
};

class Executor {
 public:
  virtual ~Executor() = default;

  // Throws after a system error, when the outputs cannot be trusted.
  virtual JobResult execute(const Job& job, const ExecutionOptions& options) = 0;
};

struct ExecutorConfig {
  // The environment of the compiler's driver.
  Environment environment;
  bool tunes_memory = true;
  // Null if the cache is off.
  cache::Cache* cache = nullptr;
};

// Returns the chain of all executors that `config` enables.
std::unique_ptr<Executor> make_executor(const ExecutorConfig& config);

inline cache::FileScope get_file_scope(const Job& job) {
  return {job.scratch_directory, true, job.get_paths(TypedPath::Role::kScratchInput),
          job.get_paths(TypedPath::Role::kOutput)};
}

}  // namespace archmux
