// Derives a result's dependencies from the trace of its tools, or the reason why it is uncacheable.
#pragma once

#include "client/trace/dependency_collector.h"
#include "client/trace/traced_run.h"
#include "proto/names.h"
#include "toolchains/traced_options.h"

namespace archmux::cache {

struct FileScope {
  // The directory of the tool's temporary files.
  std::string temp_directory;
  // In a scratch directory, files are not dependencies: a tool may read only its own and `inputs`.
  bool is_scratch = true;
  Strings inputs;
  // Accesses to these paths are not dependencies either.
  Strings outputs;

  // Whether `path` is in the scratch directory, which no other command writes.
  bool is_private(const std::string& path) const { return is_scratch && path.starts_with(temp_directory); }
  // Returns the path prefix of the tools' intermediate files.
  std::string get_private_prefix() const {
    return temp_directory + "/" + (is_scratch ? "" : kGccTemporaryPrefix);
  }
};

// Returns the files that `run` created and did not remove, outside a scratch directory.
OrReason<Strings> list_written_files(const TracedRun& run, const FileScope& scope);

// Returns the options that drivers took from response files, config files and variables. A driver that
// compiles in its own process shows them in no job's arguments.
Strings read_indirect_options(const TracedRun& run, const Environment& environment);

// Adds the dependencies of `run` to `collector`. Returns why `run` is uncacheable, or NO_REASON.
Reason analyze_trace(const TracedRun& run, const FileScope& scope, const Environment& environment,
                     DependencyCollector& collector);

}  // namespace archmux::cache
