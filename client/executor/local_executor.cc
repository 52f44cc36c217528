#include "client/executor/local_executor.h"

#include <csignal>
#include <ranges>

#include "client/executor/memory_tuning.h"
#include "client/process/files.h"
#include "client/process/program.h"
#include "client/process/scratch.h"
#include "proto/base/shell.h"
#include "toolchains/tool_traits.h"

namespace archmux {
namespace {

// Whether `run` wrote every output of `scope`, and no other file beside a staged one, which has a directory
// to itself.
bool has_planned_outputs(const cache::TracedRun& run, const cache::FileScope& scope) {
  Strings created = run.get_texts(Access::kCreated);
  auto is_side_file = [&](const std::string& path) {
    std::string directory = get_parent_directory(path);
    return directory != scope.temp_directory && !contains(scope.outputs, path) &&
           contains(std::views::transform(scope.outputs, get_parent_directory), directory) && get_lstat(path);
  };
  return std::ranges::none_of(created, is_side_file) &&
         std::ranges::all_of(scope.outputs, [&](auto& path) { return contains(created, path); });
}

// Makes `result`, of a tool that a signal has ended, what /bin/sh would have made of it. Some shells print a
// message and exit, and others have replaced themselves with the tool.
void report_signal_like_shell(ProcessResult& result, const Environment& environment) {
  std::string script = "ulimit -c 0; /bin/sh -c 'kill -" + std::to_string(result.signal) + " $$'";
  auto run_shell = [&] {
    ::signal(result.signal, SIG_DFL);
    return Command::make_shell(script, environment).exec();
  };
  ProcessResult shell = Subprocess(run_shell, Streams::kMirrored).wait();
  if (shell.status != result.status) return;
  result.signal = shell.signal;
  result.err += shell.err;
}

bool needs_shell(const Job& job, const Environment& environment) {
  return job.program.empty() ||
         (!job.shell_command.empty() && std::ranges::any_of(environment.assignments(), may_shell_change));
}

Command make_command(const Job& job, const Environment& environment, bool uses_shell) {
  return uses_shell ? Command::make_shell(job.shell_command, environment)
                    : Command{job.program, job.arguments, environment};
}

}  // namespace

JobResult LocalExecutor::execute(const Job& job, const ExecutionOptions& options) {
  if (options.location == ExecutionLocation::kRemote) return {cache::StepReport::NEEDS_SLOT};
  JobResult result{.run = run_tool(job, options), .dependencies = std::unexpected(job.uncacheable_reason)};
  const cache::TracedRun& run = result.run;
  bool has_succeeded = run.process_result.succeeded();
  bool is_traced = run.is_fully_traced();
  // Only a trace shows that a tool has ignored a failed write.
  bool may_be_truncated =
      has_succeeded && !is_traced &&
      (get_tool_traits(job.tool, "").ignores_write_errors || is_nearly_full(job.scratch_directory));
  if (may_be_truncated || !run.get_texts(Access::kWriteFailed).empty())
    throw std::runtime_error("the output of " + job.tool + " may be truncated");

  if (job.detect_hidden_flags) {
    result.has_hidden_flags =
        is_traced ? job.detect_hidden_flags(summarize_run(run, config_.environment)) : has_succeeded;
    if (*result.has_hidden_flags && !job.allows_hidden_flags)
      result.outcome = cache::StepReport::HIDDEN_FLAGS;
  }
  if (!has_succeeded || !result.is_complete() || !collects_dependencies(job)) return result;
  cache::FileScope scope = get_file_scope(job);
  result.output_checksums = run.get_output_checksums();
  result.dependencies = config_.cache->get_tracker().collect(run, scope, job.expanded_variables);
  if (result.dependencies && !has_planned_outputs(run, scope))
    result.dependencies = std::unexpected(UNDECLARED_OUTPUT);
  return result;
}

// After a failure that archmux's libraries or malloc settings may have caused, the tool runs again exactly as
// the plain driver runs it.
cache::TracedRun LocalExecutor::run_tool(const Job& job, const ExecutionOptions& options) const {
  cache::TracedRun run = trace_tool(job, Streams::kMirrored, options);
  bool has_shell = !job.shell_command.empty();
  if (run.needs_plain_rerun()) {
    Environment environment = make_job_environment(job, config_.environment);
    environment.remove_injections();
    return {
        Subprocess(make_command(job, environment, has_shell), Streams::kMirrored).wait(options.heartbeat)};
  }
  if (has_shell && !needs_shell(job, config_.environment) && run.process_result.signal != 0)
    report_signal_like_shell(run.process_result, config_.environment);
  return run;
}

cache::TracedRun LocalExecutor::trace_tool(const Job& job, Streams streams,
                                           const ExecutionOptions& options) const {
  Environment environment = make_job_environment(job, config_.environment);
  environment.inject("TMPDIR", job.scratch_directory);
  if (options.thread_limit != 0)
    environment.inject(kThreadLimitVariable, std::to_string(options.thread_limit));
  Command command = make_command(job, environment, needs_shell(job, config_.environment));
  if (config_.tunes_memory) tune_memory(command);
  std::string private_prefix = collects_dependencies(job) ? get_file_scope(job).get_private_prefix() : "";
  cache::TracedRun run = cache::run_traced(command, streams, private_prefix, options.heartbeat);
  if (run.trace.empty() || job.program.empty() || job.shell_command.empty()) return run;
  // The plain result depends on the shell and on its search of PATH, which happened outside this trace.
  run.trace.push_back({Access::kFound, "/bin/sh"});
  for (const std::string& path : job.searched_paths)
    run.trace.push_back({path == job.program ? Access::kFound : Access::kMissing, path});
  return run;
}

Environment make_job_environment(const Job& job, Environment environment) {
  for (const std::string& assignment : job.environment) environment.assign(assignment);
  // A shell corrects a missing or outdated PWD.
  if (!job.shell_command.empty()) environment.set("PWD", environment.get_logical_working_directory());
  return environment;
}

void resolve_program(Job& job, const Environment& environment) {
  if (job.arguments.empty()) return;
  std::string path = job.arguments.front();
  if (!path.contains('/')) {
    for (const std::string& directory :
         split_search_path(make_job_environment(job, environment).get("PATH"))) {
      if (get_lstat(job.searched_paths.emplace_back(directory + "/" + path))) break;
    }
    path = job.searched_paths.empty() ? "" : job.searched_paths.back();
  }
  if (is_program(path) && !resolve_executable(path, 0).empty()) job.program = path;
}

RunSummary summarize_run(const cache::TracedRun& run, const Environment& environment) {
  RunSummary summary{.has_output = run.has_output(),
                     .indirect_options = cache::read_indirect_options(run, environment)};
  for (cache::Invocation& invocation : run.get_invocations())
    summary.invocations.push_back({std::move(invocation.program), std::move(invocation.arguments)});
  return summary;
}

}  // namespace archmux
