#include "client/drivers/clang_compilation.h"

#include "client/drivers/command_line.h"
#include "client/process/files.h"
#include "client/trace/preload/jobs.h"
#include "toolchains/clang/depfile.h"
#include "toolchains/clang/job.h"
#include "toolchains/clang/late_binding.h"
#include "toolchains/clang/options.h"
#include "toolchains/clang/plan.h"
#include "toolchains/clang/rewrite.h"
#include "toolchains/clang/stages.h"

namespace archmux {

bool intercept_jobs(Environment& environment) {
  // A driver that logs its jobs ignores --offload-jobs. Overriding that option would change the -cuid.
  environment.inject("CC_PRINT_OPTIONS", "1");
  environment.inject("CC_PRINT_OPTIONS_FILE", "/dev/null");
  return environment.preload("jobs");
}

namespace {

class ClangCompilation final : public Compilation {
 public:
  // `driver_command` is the caller's command.
  ClangCompilation(const DryRun& dry_run, clang::Listing listing, Command driver_command)
      : Compilation(dry_run, clang::make_plan(listing, dry_run.request.early_host())),
        listing_(std::move(listing)),
        driver_command_(std::move(driver_command)) {}

  Strings list_sources() const override { return clang::list_sources(listing_); }

  std::vector<OutputLocation> list_outputs(StepId step) const override {
    return clang::list_outputs(listing_, get_step(step));
  }

  bool finalize_step(StepId step, bool /*succeeded*/) override {
    auto path = clang::get_depfile_path(listing_, get_step(step));
    auto text = path ? read_file(*path) : std::nullopt;
    // Without a rule it is only the dummy that represents the caller's old file.
    if (!text || !text->contains(':')) return true;
    Strings& earlier = depfiles_[get_command(step).unit];
    write_file(*path, clang::merge_depfiles(*text, earlier, get_command(step).has("-MP")));
    earlier.push_back(std::move(*text));
    return true;
  }

  // The driver adds its own warnings to the serialized diagnostics, and the dry run's -MJ file names the
  // scratch directory.
  bool always_needs_epilogue() const override {
    return (!get_dry_run().messages.err.empty() && !find_serialized_diagnostics().empty()) ||
           clang::writes_database(expand_response_files(driver_command_));
  }

  // The driver runs again, with jobs that exit at once as the steps did. So the message, the status, the
  // crash reproducer and the removal of outputs are its own.
  ProcessResult run_epilogue(const std::map<StepId, const StepResult*>& results) const override {
    Strings statuses;
    bool has_failed = false;
    for (const auto& [step, result] : results) {
      statuses.push_back(std::to_string(result->signal() != 0 ? -result->signal() : result->status()));
      has_failed |= result->status() != 0;
    }
    Command replay = driver_command_;
    replay.environment.set(kJobStatusesVariable, join(statuses, " "));
    replay.environment.set(kKeptFileVariable, find_serialized_diagnostics());
    if (!intercept_jobs(replay.environment)) throw std::runtime_error("archmux-jobs.so is missing");
    ProcessResult result = Subprocess(replay, Streams::kMirrored).wait();
    result.remove_output_prefix(get_dry_run().messages);
    if (has_failed && result.succeeded()) result.status = clang::kSourceErrorStatus;
    return result;
  }

 private:
  const clang::Command& get_command(StepId step) const { return listing_.jobs[get_step(step).line()]; }
  StepResult run_step(const StepContext& context) const override {
    const Step& step = get_step(context.step);
    auto run_tool = [&] {
      return make_step_result(execute_job(context, clang::make_job(listing_, step, context.slot_count)));
    };
    if (step.kind() == EARLY_HOST)
      write_file(clang::get_placeholder_path(listing_, step), clang::make_placeholder());
    if (step.kind() != BIND) return run_tool();

    const StepResult& early_result = *context.early_result;
    if (early_result.status() == clang::kSourceErrorStatus) return repeat_early_result(early_result);
    Reason reason = early_result.status() == 0 ? patch_object(context.step) : EARLY_HOST_FAILED;
    StepResult result = reason == NO_REASON ? repeat_early_result(early_result) : run_tool();
    result.set_late_binding(reason);
    return result;
  }

  Reason patch_object(StepId step) const {
    const clang::Command& command = get_command(step);
    std::string object_path = clang::get_output_path(listing_, get_step(step), command.outputs.front());
    auto bound =
        clang::bind_gpu_binary(read_file_or_throw(object_path), read_file_or_throw(command.gpu_binary->path));
    if (!bound) return bound.error();
    write_file(object_path, *bound);
    return NO_REASON;
  }

  // Returns an empty string if no job writes serialized diagnostics.
  std::string find_serialized_diagnostics() const {
    for (const clang::Command& command : listing_.jobs) {
      if (std::string path = command.get_serialized_diagnostics_path(); !path.empty()) return path;
    }
    return "";
  }

  clang::Listing listing_;
  Command driver_command_;
  // For each source, the depfiles of its finalized passes.
  std::map<unsigned, Strings> depfiles_;
};

}  // namespace

std::unique_ptr<Compilation> make_clang_compilation(const DryRun& dry_run, clang::Listing listing,
                                                    Command driver_command) {
  return std::make_unique<ClangCompilation>(dry_run, std::move(listing), std::move(driver_command));
}

}  // namespace archmux
