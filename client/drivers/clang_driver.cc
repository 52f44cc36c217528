#include "client/drivers/clang_compilation.h"
#include "client/drivers/driver.h"
#include "client/executor/memory_tuning.h"
#include "client/process/files.h"
#include "client/trace/preload/jobs.h"
#include "toolchains/clang/options.h"
#include "toolchains/diagnostics.h"

namespace archmux {
namespace {

class ClangDriver final : public Driver {
 public:
  ClangDriver(const Command& command, DriverOptions options) : Driver(command, std::move(options)) {}

  Strings list_remarks() const override {
    Strings dropped = clang::find_dropped_marches(get_command().args());
    if (dropped.empty()) return {};
    return {"clang keeps only the last -march of an -Xopenmp-target, and drops " + join(dropped, ", ") +
            "; ARCHMUX_MARCH_LIST=1 builds them all"};
  }

 private:
  DryRunResult run_dry_run(const ProcessResult* reference_run, bool is_preview) const override {
    Command command = make_scratch_command();
    std::string job_list_path = get_scratch().path() + "/jobs";
    command.environment.set(kJobListVariable, job_list_path);
    if (!intercept_jobs(command.environment)) return std::unexpected(Unsplit{NO_LIBRARY});
    if (is_preview) return run_preview();

    // clang runs a lone compile inside the driver.
    if (get_options().settings.memory_tuning) tune_memory(command);
    write_file(job_list_path, "");
    cache::TracedRun run = run_compiler(command, Streams::kMirrored);
    const ProcessResult& printed = run.process_result;
    std::string text = read_file_or_throw(job_list_path);
    if (!printed.succeeded() && (reports_resource_exhaustion(printed.err) || get_scratch().is_unusable()))
      return std::unexpected(Unsplit{SYSTEM_ERROR});
    // After a crash inside the driver, the reproducer would be in the scratch directory.
    if (text.empty() && printed.status <= 1)
      return std::unexpected(Unsplit{printed.succeeded() ? ONE_JOB : LISTING_FAILED, std::move(run)});
    if (!printed.succeeded()) return std::unexpected(Unsplit{LISTING_FAILED});
    DryRun dry_run = make_dry_run(CLANG, std::move(text), reference_run);
    dry_run.messages = printed;
    dry_run.run = std::move(run);
    return parse_dry_run(dry_run);
  }

  DryRunResult run_preview() const {
    Command command = make_scratch_command();
    command.argv.insert(command.argv.begin() + 1, "-###");
    ProcessResult printed = Subprocess(command, Streams::kPiped).wait();
    auto text = clang::extract_job_lines(printed.err);
    if (!text || !printed.succeeded()) return std::unexpected(Unsplit{LISTING_FAILED});
    return parse_dry_run(make_dry_run(CLANG, std::move(*text), nullptr));
  }

  DryRunResult parse_dry_run(const DryRun& dry_run) const {
    auto listing = clang::parse_listing(dry_run.request.listing(), get_scratch().path());
    if (!listing) return std::unexpected(Unsplit{listing.error()});
    return make_clang_compilation(dry_run, std::move(*listing), get_command());
  }
};

}  // namespace

OrReason<std::unique_ptr<Driver>> create_clang_driver(const Command& command, DriverOptions options) {
  if (Reason reason = clang::get_unsplit_reason(command.args(), clang::is_hipcc(get_base_name(command.path))))
    return std::unexpected(reason);
  for (const char* name : clang::kReportVariables) {
    if (!command.environment.get(name).empty()) return std::unexpected(QUERY);
  }
  return std::make_unique<ClangDriver>(command, std::move(options));
}

}  // namespace archmux
