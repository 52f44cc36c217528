// One command whose dry run has been parsed into a plan. It knows what each step does. When the steps run,
// what they print and when the caller's files appear is decided by the launcher's PlanRunner.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "client/executor/executor.h"
#include "client/process/scratch.h"
#include "proto/plan_state.h"
#include "proto/step.pb.h"

namespace archmux {

// What a driver knows of a command once its dry run has ended.
struct DryRun {
  // The dry-run output and the options of its plan, as the daemon receives them.
  Expand request;
  // What the compiler prints before its first step.
  ProcessResult messages;
  // Its trace is empty if the cache is off.
  cache::TracedRun run;
  const ScratchDirectory* scratch = nullptr;
  // Where the plain compiler keeps temporary files, for the debug info and diagnostics that name them.
  std::string temp_directory;
  ExecutorConfig executor_config;
  // Whether the dependencies of a link are collected, so that the whole command can be stored.
  bool is_link_cacheable = false;
};

// What a step's process starts with.
struct StepContext {
  StepId step;
  // Zero on a remote worker.
  unsigned slot_count;
  const PlanState& plan_state;
  // For a BIND step, the result of its EARLY_HOST step. Otherwise null.
  const StepResult* early_result;
  Executor& executor;
  ExecutionOptions options;
};

class Compilation {
 public:
  Compilation(DryRun dry_run, Plan plan) : dry_run_(std::move(dry_run)), plan_(std::move(plan)) {}
  virtual ~Compilation() = default;

  const DryRun& get_dry_run() const { return dry_run_; }
  const Plan& get_plan() const { return plan_; }
  const Step& get_step(StepId step) const { return plan_.steps(static_cast<int>(step)); }

  // The caller's files that the compiler was given as inputs.
  virtual Strings list_sources() const = 0;
  virtual std::vector<OutputLocation> list_outputs(StepId step) const = 0;
  // The outputs of all steps, in serial order.
  std::vector<OutputLocation> list_all_outputs() const;

  // Runs in the step's own process, which may be killed at any point and started again.
  StepResult execute_step(const StepContext& context) const;
  // Whether `result` may be due to a shortage that the plain compiler would not have had.
  bool is_unreliable(StepId step, const StepResult& result) const;

  // Called in serial order, before the step's outputs are published. Returns false if the step has shown that
  // a speculation was wrong.
  virtual bool finalize_step(StepId /*step*/, bool /*succeeded*/) { return true; }
  // Until this many steps are finalized, nothing may be printed, because `finalize_step` may return false.
  virtual StepId count_speculative_steps() const { return 0; }

  // Whether `run_epilogue` has work to do even when all steps succeed.
  virtual bool always_needs_epilogue() const { return false; }
  // Returns the driver's final output and exit status, from the results of the steps that it would have run.
  virtual ProcessResult run_epilogue(const std::map<StepId, const StepResult*>& results) const = 0;
  // After all steps have succeeded: why the command's result must not be stored, or NO_REASON.
  virtual Reason get_uncacheable_reason() const {
    return always_needs_epilogue() ? UNDECLARED_OUTPUT : NO_REASON;
  }
  // Whether `text` contains the path of a temporary file.
  virtual bool names_temp_file(std::string_view text) const {
    return text.contains(dry_run_.request.scratch());
  }

 protected:
  virtual StepResult run_step(const StepContext& context) const = 0;
  JobResult execute_job(const StepContext& context, Job job) const;

 private:
  DryRun dry_run_;
  Plan plan_;
};

StepResult make_step_result(JobResult job_result);
StepResult make_error_result(Reason abort_reason);
// Returns a result with the exit status and output of `early_result`, for the BIND step that reports them.
StepResult repeat_early_result(const StepResult& early_result);

}  // namespace archmux
