// A command of a compiler that archmux may split. The driver asks the compiler what the command would do, and
// decides whether archmux can do that in its place.
#pragma once

#include <expected>
#include <memory>
#include <optional>

#include "client/drivers/compilation.h"
#include "client/settings/settings.h"
#include "proto/names.h"

namespace archmux {

// An assumption of a plan that a step has disproved. Nothing of that step has been printed, so the command
// can be split again without the assumption.
enum class Misprediction {
  kNone,
  kModuleId,
  // A wrapper or a specs file adds host compiler flags that the dry run does not show.
  kHostFlags,
};

struct DriverOptions {
  Settings settings;
  // Null if the cache is off.
  cache::Cache* cache = nullptr;
  // If set, it is called about once a second while the compiler runs.
  std::function<void()> heartbeat;
  // Those of earlier splits of this command.
  std::vector<Misprediction> mispredictions;
};

class Driver {
 public:
  struct Unsplit {
    Reason reason;
    // Set if the dry run has done all the work itself. Its output has not been printed.
    std::optional<cache::TracedRun> run;
  };
  using DryRunResult = std::expected<std::unique_ptr<Compilation>, Unsplit>;

  // Runs nothing.
  static OrReason<std::unique_ptr<Driver>> create(const Command& command, DriverOptions options);
  virtual ~Driver() = default;

  const ScratchDirectory& get_scratch() const { return scratch_; }

  // With a `reference_run` from `run_plain`, the steps use that run's temporary names.
  DryRunResult make_compilation(const ProcessResult* reference_run = nullptr) const {
    return run_and_check(reference_run, false);
  }
  // Returns the plan without compiling anything or writing any of the caller's files.
  OrReason<Plan> preview_plan() const;
  // Describes what a user may not expect of the command.
  virtual Strings list_remarks() const { return {}; }

  // Runs the plain compiler, with its output collected and its temporary files in the scratch directory.
  virtual ProcessResult run_plain() const;
  // Gives all later runs the same time and random seed.
  virtual void make_deterministic();

 protected:
  // Throws if the scratch directory cannot be created.
  Driver(Command command, DriverOptions options);

  virtual DryRunResult run_dry_run(const ProcessResult* reference_run, bool is_preview) const = 0;
  // Returns the command with its temporary files in the scratch directory.
  virtual Command make_scratch_command() const;
  // Runs `command`, traced unless the cache is off.
  cache::TracedRun run_compiler(const Command& command, Streams streams) const;
  DryRun make_dry_run(Toolchain toolchain, std::string output, const ProcessResult* reference_run) const;

  const DriverOptions& get_options() const { return options_; }
  Command& get_command() { return command_; }
  const Command& get_command() const { return command_; }

 private:
  DryRunResult run_and_check(const ProcessResult* reference_run, bool is_preview) const;

  Command command_;
  DriverOptions options_;
  ScratchDirectory scratch_;
};

OrReason<std::unique_ptr<Driver>> create_nvcc_driver(const Command& command, DriverOptions options);
OrReason<std::unique_ptr<Driver>> create_clang_driver(const Command& command, DriverOptions options);

}  // namespace archmux
