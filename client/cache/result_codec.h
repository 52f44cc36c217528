// Converts between a tool's output files and streams and the Result message, for jobs, whole commands and
// remote actions alike.
#pragma once

#include "client/trace/trace_analysis.h"
#include "proto/base/path_mapper.h"

namespace archmux::cache {

// Reads the outputs of `scope`, in order and without their paths. Fails if one is missing, has unusual
// permissions, or is binary and contains a path of `mapper`. Another command may have overwritten an output
// outside the scratch directory, so such an output must match `checksums`.
OrReason<Result> capture_result(const ProcessResult& printed, const FileScope& scope,
                                const OutputChecksums& checksums, const PathMapper& mapper = {});

// Whether writing `result` to `paths` has the same effect as the tool would have on the files that are there.
bool can_restore_result(const Result& result, const Strings& paths);

// Replaces the placeholders in `result`, writes its outputs to those of `scope`, and returns what to print.
// Returns nullopt if only the tool can write them correctly, or if writing fails.
std::optional<ProcessResult> restore_result(Result& result, const FileScope& scope,
                                            const PathMapper& mapper = {});

// Returns the paths that the outputs of a whole command's `result` carry.
Strings get_output_paths(const Result& result);
// Like `restore_result`, to those paths.
std::optional<ProcessResult> restore_command_result(Result& result);

}  // namespace archmux::cache
