#include "client/drivers/nvcc_compilation.h"

#include <cstring>

#include "client/executor/local_executor.h"
#include "client/process/files.h"
#include "toolchains/nvcc/depfile.h"
#include "toolchains/nvcc/host_flags.h"
#include "toolchains/nvcc/job.h"
#include "toolchains/nvcc/late_binding.h"
#include "toolchains/nvcc/module_id.h"
#include "toolchains/nvcc/plan.h"
#include "toolchains/nvcc/rewrite.h"

namespace archmux {

namespace {

class NvccCompilation final : public Compilation {
 public:
  NvccCompilation(const DryRun& dry_run, nvcc::Listing listing, nvcc::DepfileOptions depfile_options,
                  std::optional<ModuleIdPredictor> predictor)
      : Compilation(dry_run, nvcc::make_plan(listing, dry_run.request.early_host(),
                                             dry_run.request.speculates_module_id())),
        listing_(std::move(listing)),
        depfile_options_(std::move(depfile_options)),
        predictor_(std::move(predictor)) {}

  Strings list_sources() const override { return nvcc::list_sources(listing_); }

  std::vector<OutputLocation> list_outputs(StepId step) const override {
    if (!get_command(step).publishes) return {};
    return {{get_command(step).result->path, nvcc::get_result_path(listing_, get_step(step))}};
  }

  bool finalize_step(StepId step, bool succeeded) override {
    return !succeeded || !predictor_ || get_step(step).line() != predictor_->get_writer_line() ||
           predictor_->verify();
  }

  StepId count_speculative_steps() const override {
    if (!get_dry_run().request.speculates_module_id()) return 0;
    const auto& steps = get_plan().steps();
    return std::ranges::find(steps, predictor_->get_writer_line(), &Step::line) - steps.begin() + 1;
  }

  // nvcc stops at its first failure.
  ProcessResult run_epilogue(const std::map<StepId, const StepResult*>& results) const override {
    const auto& [step, failure] = *results.rbegin();
    ProcessResult result{.status = failure->status()};
    // A shell that forks has reported the signal itself, and exited.
    if (failure->signal() != 0)
      result.err = "archmux: " + describe(get_step(step)) + " died: " + ::strsignal(failure->signal()) + "\n";
    return result;
  }

  Reason get_uncacheable_reason() const override {
    for (const nvcc::Command& command : listing_.commands) {
      auto path = nvcc::find_linked_module_id(command);
      // Two copies of the object could be linked into one program, with their symbols renamed if necessary.
      if (path && nvcc::is_random_module_id(read_file_or_throw(*path))) return RANDOM_MODULE_ID;
    }
    return NO_REASON;
  }

  bool names_temp_file(std::string_view text) const override {
    return Compilation::names_temp_file(text) ||
           text.contains((get_dry_run().temp_directory + "/").append(nvcc::kTempPrefix));
  }

 private:
  const nvcc::Command& get_command(StepId step) const { return listing_.commands[get_step(step).line()]; }
  // Returns the fatbinary command whose output the host compile `step` includes.
  const nvcc::Command& get_bundle(StepId step) const { return listing_.commands[*get_command(step).bundle]; }

  StepResult run_step(const StepContext& context) const override {
    switch (get_step(context.step).kind()) {
      case DEPFILE:
        return write_depfile(context.step);
      case EARLY_HOST:
        return compile_early(context);
      case BIND:
        return bind_binary(context);
      default:
        return run_tool(context);
    }
  }

  StepResult run_tool(const StepContext& context) const {
    const ExecutorConfig& config = get_dry_run().executor_config;
    Job job = nvcc::make_job(
        listing_, get_step(context.step),
        {.working_directory = get_working_directory(),
         .temp_directory = get_dry_run().temp_directory,
         .has_remote_server = config.cache != nullptr && config.cache->get_remote_client() != nullptr,
         .get_variable = [&](const std::string& name) { return config.environment.get(name); },
         .read_file = read_file_or_throw});
    resolve_program(job, config.environment);
    JobResult job_result = execute_job(context, std::move(job));
    const nvcc::Command& command = get_command(context.step);
    if (job_result.has_hidden_flags && config.cache != nullptr)
      record_hidden_host_flags(command, *job_result.has_hidden_flags, *config.cache);
    StepResult result = make_step_result(std::move(job_result));
    if (auto ptx = nvcc::find_ptx_output(command))
      result.set_code_hash(nvcc::compute_code_hash(command, read_file(*ptx).value_or("")));
    return result;
  }

  StepResult run_tool_with_real_binary(const StepContext& context) const {
    const nvcc::Command& bundle = get_bundle(context.step);
    write_file(bundle.fatbin_source->path, read_file_or_throw(nvcc::get_diverted_fatbin_path(bundle)));
    return run_tool(context);
  }

  StepResult write_depfile(StepId step) const {
    nvcc::Depfile depfile(depfile_options_, get_command(step).source);
    for (const std::string& pass : get_command(step).inputs) depfile.add_pass(MappedFile(pass).text());
    write_file(nvcc::get_result_path(listing_, get_step(step)), depfile.format_text());
    return {};
  }

  StepResult compile_early(const StepContext& context) const {
    const nvcc::Command& bundle = get_bundle(context.step);
    Strings finished_files;
    for (StepId earlier = 0; earlier < context.step; ++earlier) {
      if (context.plan_state.state(earlier) == PlanState::State::kSucceeded)
        std::ranges::copy(get_command(earlier).outputs, std::back_inserter(finished_files));
    }
    StepResult result;
    // A cached compile always takes the placeholder, so that its result serves any GPU binary.
    if (contains(finished_files, bundle.fatbin_source->path) &&
        get_dry_run().executor_config.cache == nullptr) {
      result = run_tool_with_real_binary(context);
      result.set_has_real_binary(true);
      return result;
    }
    std::erase_if(finished_files, [&](auto& path) { return !contains(bundle.inputs, path); });
    auto placeholder = make_placeholder(context.step, finished_files);
    if (!placeholder) {
      result.set_status(1);
      result.set_late_binding(placeholder.error());
      return result;
    }
    write_file(bundle.fatbin_source->path, *placeholder);
    result = run_tool(context);
    result.set_placeholder(std::move(*placeholder));
    return result;
  }

  // fatbinary itself writes the text around the data, so that nothing about its version is assumed.
  OrReason<std::string> make_placeholder(StepId step, const Strings& finished_images) const {
    const nvcc::Command& bundle = get_bundle(step);
    bool has_debug_info = nvcc::classify_host_flags(get_command(step)).debug_info;
    Strings sampled_images = has_debug_info ? finished_images : Strings{};
    Environment environment = make_job_environment({.environment = listing_.environment},
                                                   get_dry_run().executor_config.environment);
    if (!Command::make_shell(nvcc::make_partial_bundle_text(bundle, sampled_images), environment)
             .run_silently())
      return std::unexpected(UNKNOWN_FATBIN_SOURCE);
    return nvcc::make_placeholder(read_file_or_throw(bundle.fatbin_source->path), sampled_images,
                                  bundle.inputs, has_debug_info);
  }

  StepResult bind_binary(const StepContext& context) const {
    const StepResult& early_result = *context.early_result;
    if (early_result.has_real_binary()) return repeat_early_result(early_result);
    Reason reason = early_result.has_late_binding() ? early_result.late_binding()
                                                    : patch_object(context.step, early_result);
    StepResult result =
        reason == NO_REASON ? repeat_early_result(early_result) : run_tool_with_real_binary(context);
    result.set_late_binding(reason);
    return result;
  }

  // An object that an earlier attempt has changed no longer contains the placeholder, and is refused.
  Reason patch_object(StepId step, const StepResult& early_result) const {
    const nvcc::Command& bundle = get_bundle(step);
    std::string_view included_name = get_base_name(bundle.fatbin_source->path);
    std::string object_path = nvcc::get_result_path(listing_, get_step(step));
    // A diagnostic in the placeholder would have other line numbers for the real file.
    auto object = early_result.status() == 0 && !early_result.err().contains(included_name)
                      ? read_file(object_path)
                      : std::nullopt;
    if (!object) return EARLY_HOST_FAILED;
    auto bound = nvcc::bind_fatbin(std::move(*object), early_result.placeholder(),
                                   read_file_or_throw(nvcc::get_diverted_fatbin_path(bundle)), included_name);
    if (!bound) return bound.error();
    write_file(object_path, *bound);
    return NO_REASON;
  }

  nvcc::Listing listing_;
  nvcc::DepfileOptions depfile_options_;
  std::optional<ModuleIdPredictor> predictor_;
};

}  // namespace

std::unique_ptr<Compilation> make_nvcc_compilation(const DryRun& dry_run, nvcc::Listing listing,
                                                   nvcc::DepfileOptions depfile_options,
                                                   std::optional<ModuleIdPredictor> predictor) {
  return std::make_unique<NvccCompilation>(dry_run, std::move(listing), std::move(depfile_options),
                                           std::move(predictor));
}

}  // namespace archmux
