// One run of one tool, as a value. The toolchains make a Job from a line of a compiler's dry run, and an
// Executor (client/executor/executor.h) turns it into a result.
#pragma once

#include <functional>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "proto/base/path_mapper.h"
#include "proto/wire.pb.h"

namespace archmux {

// A file that a job's arguments name, or that one of its scratch inputs includes.
struct TypedPath {
  enum class Role {
    kSource,        // The caller's file. The trace makes it a dependency.
    kScratchInput,  // Written by an earlier job. Its contents are part of the key.
    kOutput,
  };

  Role role;
  std::string path;
};

// What the trace of a job's run has shown about the programs that it started.
struct RunSummary {
  struct Invocation {
    std::string program;
    Strings arguments;
  };

  bool has_output = false;
  std::vector<Invocation> invocations;
  // Options from response files, config files and environment variables.
  Strings indirect_options;
};

// One way to compute a job's cache key.
struct KeySpec {
  // The paths that differ between runs. They are replaced in the key and in text outputs.
  PathMapper path_mapper;
  // If set, returns what stands for the contents of the scratch inputs, or nullopt if this key does not
  // apply.
  std::function<std::optional<std::string>(std::span<const std::string_view>)> normalize_inputs;
  // If set, returns whether the run's result is independent of everything that this key omits.
  std::function<bool(const RunSummary&)> accepts;
};

struct Job {
  Strings get_paths(TypedPath::Role role) const;
  void add_paths(TypedPath::Role role, const Strings& added);

  StepKind kind = PREPROCESS;
  std::string tool;
  // The path of the program. If it is empty, `shell_command` runs instead.
  std::string program;
  // Including the program's name. Empty if only a shell can compute them.
  Strings arguments;
  // Set if the plain driver runs the tool through /bin/sh, which also reports the tool's death by a signal.
  std::string shell_command;
  // The paths that a search of PATH has tried for `program`, in order.
  Strings searched_paths;
  // NAME=value, added to the caller's environment.
  Strings environment;
  // The environment variables that `arguments` or `shell_command` were expanded from.
  Strings expanded_variables;
  std::string scratch_directory;
  std::vector<TypedPath> paths;

  // What identifies the job in each of its keys, apart from its scratch inputs.
  Strings key_parts;
  // The key that omits the most comes first. With none, the job is only traced, for its command's cache
  // entry.
  std::vector<KeySpec> key_specs;
  // If set, not even the job's dependencies are collected.
  Reason uncacheable_reason = NO_REASON;

  // Whether the tool reads only its scratch inputs, its program and its libraries, so that a remote worker
  // can run it. `version_options` then make the program load and exit at once.
  bool is_hermetic = false;
  Strings version_options;

  // If set, returns whether the tool received flags that the dry run does not show. Unless
  // `allows_hidden_flags`, its result is then unusable.
  std::function<bool(const RunSummary&)> detect_hidden_flags;
  bool allows_hidden_flags = false;

  // Set if the job's frontend stage can run alone: where that writes its bitcode.
  std::string bitcode_path;
  // Whether a backend stage on that bitcode writes the same object as the whole job.
  bool has_backend_stage = false;
};

// One of the caller's files that a step writes.
struct OutputLocation {
  std::string path;
  // Where the tool writes it: in the scratch directory if it is staged, and otherwise `path`.
  std::string written_path;
  // Whether it is a depfile or a similar report, which a failed step also leaves, and a later step may
  // replace.
  bool is_report = false;
};

}  // namespace archmux
