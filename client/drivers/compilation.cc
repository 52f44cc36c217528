#include "client/drivers/compilation.h"

#include <sysexits.h>

#include "client/process/files.h"
#include "toolchains/diagnostics.h"
#include "toolchains/tool_traits.h"

namespace archmux {

std::vector<OutputLocation> Compilation::list_all_outputs() const {
  std::vector<OutputLocation> outputs;
  for (int step = 0; step < plan_.steps_size(); ++step)
    std::ranges::move(list_outputs(step), std::back_inserter(outputs));
  return outputs;
}

StepResult Compilation::execute_step(const StepContext& context) const {
  // The BIND step reports an early compile's output, and repeats the compile after an error.
  bool is_early = get_step(context.step).kind() == EARLY_HOST;
  try {
    StepResult result = run_step(context);
    if (cache::Cache* cache = dry_run_.executor_config.cache) cache->get_statistics().save();
    if (is_early) return result;
    PathMapper to_caller_paths;
    for (const OutputLocation& output : list_outputs(context.step))
      to_caller_paths.add(output.written_path, output.path);
    to_caller_paths.add(dry_run_.request.scratch(), dry_run_.temp_directory);
    for (std::string* text : {result.mutable_out(), result.mutable_err()})
      *text = to_caller_paths.map(std::move(*text));
    return result;
  } catch (const OutputLimitExceeded&) {
    return make_error_result(TOO_MUCH_OUTPUT);
  } catch (const std::exception&) {
    return make_error_result(is_early ? NO_REASON : SYSTEM_ERROR);
  }
}

JobResult Compilation::execute_job(const StepContext& context, Job job) const {
  const Step& step = get_step(context.step);
  // An archiver reads its output.
  if (step.kind() == LINK && (!dry_run_.is_link_cacheable || is_archiver(step.tool())))
    job.uncacheable_reason = LINKS;
  // The driver creates empty temporary files, whose permissions would keep a result out of the cache.
  std::vector<OutputLocation> caller_files = list_outputs(context.step);
  for (const std::string& path : job.get_paths(TypedPath::Role::kOutput)) {
    if (std::ranges::count(caller_files, path, &OutputLocation::written_path) == 0) ::unlink(path.c_str());
  }
  ExecutionOptions options = context.options;
  if (context.slot_count <= step.extra_slots()) options.thread_limit = context.slot_count;
  return context.executor.execute(job, options);
}

// Concurrent steps need more disk space, descriptors and processes than the plain compiler.
bool Compilation::is_unreliable(StepId step, const StepResult& result) const {
  const ScratchDirectory& scratch = *dry_run_.scratch;
  auto is_lost = [&](const std::string& path) {
    return path.starts_with(scratch.path()) && !get_lstat(path);
  };
  auto is_unwritten = [&](const OutputLocation& output) {
    return !output.is_report && is_lost(output.written_path);
  };
  if (!scratch.exists()) return true;
  if (result.status() == 0) return std::ranges::any_of(list_outputs(step), is_unwritten);
  return get_step(step).kind() != EARLY_HOST &&
         (reports_resource_exhaustion(result.err()) || scratch.is_unusable() ||
          std::ranges::any_of(get_step(step).inputs(), is_lost));
}

StepResult make_error_result(Reason abort_reason) {
  StepResult result;
  result.set_status(EX_OSERR);
  result.set_abort_reason(abort_reason);
  result.mutable_report()->set_uncached(SYSTEM_ERROR);
  return result;
}

StepResult make_step_result(JobResult job_result) {
  StepResult result;
  ProcessResult& process = job_result.run.process_result;
  result.set_status(process.status);
  result.set_signal(process.signal);
  result.set_out(std::move(process.out));
  result.set_err(std::move(process.err));
  result.set_checkpoint(std::move(job_result.checkpoint));
  cache::StepReport& report = *result.mutable_report();
  report.set_outcome(job_result.outcome);
  if (job_result.dependencies) {
    *report.mutable_dependencies() = std::move(*job_result.dependencies);
  } else {
    report.set_uncached(job_result.dependencies.error());
  }
  for (const auto& [path, checksum] : job_result.output_checksums) {
    cache::OutputChecksum& reported = *report.add_output_checksums();
    reported.set_path(path);
    reported.set_checksum(checksum);
  }
  return result;
}

StepResult repeat_early_result(const StepResult& early_result) {
  StepResult result;
  result.set_status(early_result.status());
  result.set_out(early_result.out());
  result.set_err(early_result.err());
  return result;
}

}  // namespace archmux
