// What archmux reads from a clang command line before it has a listing.
#pragma once

#include <span>
#include <string>
#include <string_view>

#include "proto/base/strings.h"
#include "proto/wire.pb.h"

namespace archmux::clang {

// Whether `program`, the base name of an executable's real path, is clang's driver.
bool is_driver(std::string_view program);
// Whether `program` is hipcc, the script that adds ROCm's flags and runs clang.
bool is_hipcc(std::string_view program);

// These environment variables make the driver report on the jobs that it runs.
inline constexpr const char* kReportVariables[] = {"CC_PRINT_OPTIONS", "CC_PRINT_PROC_STAT"};

// Returns the reason not to split a command, if `arguments` alone show one, which saves a dry run. A wrong
// answer costs only time.
Reason get_unsplit_reason(std::span<const std::string> arguments, bool uses_hipcc);

// Whether the driver itself writes a compilation database.
bool writes_database(std::span<const std::string> arguments);

// Returns the `-march` values that clang ignores, because a later one follows for the same `-Xopenmp-target`.
Strings find_dropped_marches(std::span<const std::string> arguments);

// Returns `argv` with `--offload-arch`, which accumulates, in place of each `-march` of a target that has
// several.
Strings expand_march_lists(Strings argv);

}  // namespace archmux::clang
