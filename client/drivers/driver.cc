#include "client/drivers/driver.h"

#include <ctime>

#include "client/drivers/command_line.h"
#include "client/drivers/compiler_lookup.h"
#include "client/process/files.h"
#include "proto/framing.h"

namespace archmux {
namespace {

std::string get_scratch_parent(const Command& command) {
  std::string directory = command.environment.get_temp_directory();
  // The dry-run output would not show where such a path ends.
  if (directory.find_first_of("=$\"`'\\,\n") != std::string::npos)
    throw std::system_error(EINVAL, std::generic_category());
  return directory;
}

bool is_ordinary_output(const std::string& path, const Compilation& compilation) {
  auto info = get_lstat(path);
  auto is_same_as_output = [&](const std::string& source_path) {
    struct stat source{};
    return ::stat(source_path.c_str(), &source) == 0 && is_same_file(source, *info);
  };
  return is_replaceable(path) &&
         (!info || std::ranges::none_of(compilation.list_sources(), is_same_as_output));
}

}  // namespace

OrReason<std::unique_ptr<Driver>> Driver::create(const Command& command, DriverOptions options) try {
  auto toolchain = detect_toolchain(command);
  if (!toolchain) return std::unexpected(toolchain.error());
  if (names_pipe(command)) return std::unexpected(STANDARD_INPUT);
  if (names_output_stream(command)) return std::unexpected(SPECIAL_OUTPUT);
  if (*toolchain == NVCC) return create_nvcc_driver(command, std::move(options));
  if (*toolchain == CLANG) return create_clang_driver(command, std::move(options));
  return std::unexpected(OTHER_COMPILER);
} catch (const std::system_error&) {
  return std::unexpected(NO_SCRATCH);
}

Driver::Driver(Command command, DriverOptions options)
    : command_(std::move(command)), options_(std::move(options)), scratch_(get_scratch_parent(command_)) {}

OrReason<Plan> Driver::preview_plan() const {
  DryRunResult compilation = run_and_check(nullptr, true);
  if (!compilation) return std::unexpected(compilation.error().reason);
  return (*compilation)->get_plan();
}

Driver::DryRunResult Driver::run_and_check(const ProcessResult* reference_run, bool is_preview) const {
  scratch_.remove_abandoned();
  DryRunResult result = run_dry_run(reference_run, is_preview);
  if (!result) return result;
  const Compilation& compilation = **result;
  if (compilation.get_dry_run().request.listing().size() > kMaxListing)
    return std::unexpected(Unsplit{LISTING_TOO_LARGE});
  for (const OutputLocation& output : compilation.list_all_outputs()) {
    if (!is_ordinary_output(output.path, compilation)) return std::unexpected(Unsplit{SPECIAL_OUTPUT});
  }
  return result;
}

ProcessResult Driver::run_plain() const {
  return Subprocess(make_scratch_command(), Streams::kMirrored).wait(options_.heartbeat);
}

void Driver::make_deterministic() {
  command_.environment.set("SOURCE_DATE_EPOCH", std::to_string(std::time(nullptr)));
}

Command Driver::make_scratch_command() const {
  Command command = command_;
  command.environment.inject("TMPDIR", scratch_.path());
  return command;
}

cache::TracedRun Driver::run_compiler(const Command& command, Streams streams) const {
  if (options_.cache == nullptr) return {Subprocess(command, streams).wait(options_.heartbeat)};
  return cache::run_traced(command, streams, cache::FileScope{scratch_.path()}.get_private_prefix(),
                           options_.heartbeat);
}

DryRun Driver::make_dry_run(Toolchain toolchain, std::string output,
                            const ProcessResult* reference_run) const {
  const Settings& settings = options_.settings;
  DryRun dry_run{.scratch = &scratch_,
                 .temp_directory = reference_run != nullptr ? scratch_.path() : scratch_.parent(),
                 .executor_config = {command_.environment, settings.memory_tuning, options_.cache},
                 .is_link_cacheable = has_new_output(command_)};
  Expand& request = dry_run.request;
  request.set_toolchain(toolchain);
  request.set_listing(std::move(output));
  request.set_scratch(scratch_.path());
  request.set_early_host(settings.early_host);
  request.set_keep_going(settings.keep_going);
  if (RemoteClient* client = options_.cache != nullptr ? options_.cache->get_remote_client() : nullptr)
    *request.mutable_remote() = client->get_state().pool();
  return dry_run;
}

}  // namespace archmux
