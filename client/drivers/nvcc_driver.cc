#include <random>

#include "client/drivers/driver.h"
#include "client/drivers/nvcc_compilation.h"
#include "client/drivers/parallelism.h"
#include "toolchains/nvcc/host_flags.h"

namespace archmux {
namespace {

class NvccDriver final : public Driver {
 public:
  NvccDriver(const Command& command, DriverOptions options, nvcc::Invocation invocation)
      : Driver(command, std::move(options)), invocation_(std::move(invocation)) {}

  ProcessResult run_plain() const override { return remove_serial_warning(Driver::run_plain()); }

  void make_deterministic() override {
    Driver::make_deterministic();
    if (invocation_.has_random_seed || !accepts_random_seed()) return;
    // The seed is random, so that the objects of different commands keep distinct module ids.
    Strings& argv = get_command().argv;
    argv.insert(argv.begin() + 1, "--frandom-seed=" + std::to_string(std::random_device()() / 2));
  }

 private:
  // nvcc has the option from version 12.9. Trying it proves nothing, since --forward-unknown-to-host-compiler
  // makes older versions pass it on.
  bool accepts_random_seed() const {
    Command help = get_command();
    help.argv = {help.argv.front(), "--help"};
    return Subprocess(help, Streams::kPiped).wait().out.contains("--frandom-seed");
  }

  // Overrides --threads, which reorders the dry-run output.
  Command make_scratch_command() const override {
    Command command = Driver::make_scratch_command();
    if (invocation_.threads != 1)
      command.environment.set(nvcc::kAppendFlagsVariable,
                              command.environment.get(nvcc::kAppendFlagsVariable).append(nvcc::kSerialFlag));
    return command;
  }

  ProcessResult remove_serial_warning(ProcessResult result) const {
    if (invocation_.threads != 1) nvcc::drop_serial_warning(result.err);
    return result;
  }

  DryRunResult run_dry_run(const ProcessResult* reference_run, bool /*is_preview*/) const override {
    Command command = make_scratch_command();
    command.argv.insert(command.argv.begin() + 1, "--dryrun");
    cache::TracedRun run = run_compiler(command, Streams::kPiped);
    ProcessResult printed = remove_serial_warning(std::exchange(run.process_result, {}));
    if (!printed.succeeded()) return std::unexpected(Unsplit{LISTING_FAILED});
    if (!printed.out.empty()) return std::unexpected(Unsplit{UNKNOWN_LISTING});

    // A fixed id in the temporary names makes objects reproducible.
    const std::string& scratch = get_scratch().path();
    std::string temp_id(reference_run != nullptr ? nvcc::format_temp_id(reference_run->process)
                                                 : nvcc::kFixedTempId);
    std::string text = nvcc::replace_temp_id(printed.err, nvcc::find_temp_id(printed.err, scratch), temp_id);
    auto listing = nvcc::parse_listing(text, scratch);
    // But an archive replaces its members by name, so each run's objects need new names, as with plain nvcc.
    if (listing && reference_run == nullptr && listing->commands.back().tool == "ar")
      listing = nvcc::parse_listing(text = printed.err, scratch);
    if (!listing) return std::unexpected(Unsplit{listing.error()});

    DryRun dry_run = make_dry_run(NVCC, std::move(text), reference_run);
    dry_run.messages.err = listing->messages;
    dry_run.run = std::move(run);
    const auto& [settings, cache, heartbeat, mispredictions] = get_options();
    dry_run.request.set_has_hidden_host_flags(
        contains(mispredictions, Misprediction::kHostFlags) ||
        (cache != nullptr && predict_hidden_host_flags(*listing, *cache)));
    if (dry_run.request.has_hidden_host_flags()) nvcc::assume_hidden_host_flags(*listing);
    std::optional<ModuleIdPredictor> predictor;
    if (auto line = cache != nullptr && reference_run == nullptr ? nvcc::find_module_id_writer(*listing)
                                                                 : std::nullopt)
      predictor.emplace(cache->get_local_storage(), get_command().argv, *listing, *line);
    // Keeping going would report what cicc makes of a source whose frontend has failed.
    dry_run.request.set_speculates_module_id(predictor && settings.early_device && !settings.keep_going &&
                                             !contains(mispredictions, Misprediction::kModuleId) &&
                                             predictor->predict());
    return make_nvcc_compilation(dry_run, std::move(*listing), invocation_.depfile, std::move(predictor));
  }

  nvcc::Invocation invocation_;
};

}  // namespace

OrReason<std::unique_ptr<Driver>> create_nvcc_driver(const Command& command, DriverOptions options) {
  // Without a trace, nothing shows that one of nvcc's tools has ignored a failed write.
  if (!Environment().preload("trace")) return std::unexpected(NO_LIBRARY);
  nvcc::Invocation invocation = read_nvcc_invocation(command);
  if (invocation.unsplit_reason != NO_REASON) return std::unexpected(invocation.unsplit_reason);
  return std::make_unique<NvccDriver>(command, std::move(options), std::move(invocation));
}

}  // namespace archmux
