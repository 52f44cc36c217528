// The one table of gcc and clang options: those of the drivers, of cc1, and of the linkers that they run.
// It only classifies arguments. The compiler's dry run, not this table, determines which steps run.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>

#include "proto/base/strings.h"

namespace archmux::gnu {

// A set of the bits below.
using Properties = uint32_t;

// Syntax.

// The next argument is the option's value. Set only where a caller must skip the value.
inline constexpr Properties kTakesValue = 1U << 0;
// The value, joined or separate, starts with a path.
inline constexpr Properties kPathValue = 1U << 1;
// The next argument is an output file. Includes nvcc's spellings.
inline constexpr Properties kNamesOutput = 1U << 2;
// The next argument is a path that the compiler does not read as a file.
inline constexpr Properties kValueIsNoInput = 1U << 3;
// Lets the compiler read a source from standard input, which has no extension.
inline constexpr Properties kAllowsPipedSource = 1U << 4;
// Writes a depfile beside the compile.
inline constexpr Properties kWritesDepfile = 1U << 5;
// The value is the target of the depfile's rule.
inline constexpr Properties kNamesDepfileTarget = 1U << 6;

// What the driver is asked to do.

// Prints information about the compiler or its jobs.
inline constexpr Properties kQuery = 1U << 7;
inline constexpr Properties kPreprocessOnly = 1U << 8;
// Stops after writing an object or assembly file.
inline constexpr Properties kCompileOnly = 1U << 9;
// Stops before the link. Includes nvcc's spellings.
inline constexpr Properties kSkipsLink = 1U << 10;
// clang may run several jobs for a single source.
inline constexpr Properties kMayAddJobs = 1U << 11;
inline constexpr Properties kLinksDeviceCode = 1U << 12;
// The value overrides the job count of `-flto=`.
inline constexpr Properties kSetsLtoThreads = 1U << 13;

// What the result depends on.

// May enable debug information.
inline constexpr Properties kDebugInfo = 1U << 14;
// Cancels the earlier kDebugInfo options.
inline constexpr Properties kNoDebugInfo = 1U << 15;
// The object holds more of the source's layout than plain debug information does.
inline constexpr Properties kRecordsLines = 1U << 16;
// The object may hold paths or their hashes despite prefix maps, or the option hides other options.
inline constexpr Properties kRecordsPaths = 1U << 17;
// clang derives symbol names from the source's device and inode numbers.
inline constexpr Properties kRecordsInodes = 1U << 18;
// The result holds times or random numbers, or a plugin may do anything.
inline constexpr Properties kUnrepeatable = 1U << 19;
// Appears in gcc's expansion of `-march=native`, which a specs file may request.
inline constexpr Properties kQueriesCpu = 1U << 20;

// nvcc's host compile: see `nvcc::HostFlags::movable`. An option with neither property is unknown.

// Harmless, unless the option is also kUnmovable.
inline constexpr Properties kMovable = 1U << 21;
// Writes other files, or makes the object or the diagnostics depend on the output's path or on the GPU
// binary.
inline constexpr Properties kUnmovable = 1U << 22;

// The jobs that clang's driver lists.

// The value is a file that cc1 writes beside its result, even if it fails.
inline constexpr Properties kNamesReport = 1U << 23;
// Writes a file that several jobs append to, that no argument names, or that later sources search for.
inline constexpr Properties kWritesUnlistedFile = 1U << 24;
inline constexpr Properties kSavesTemps = 1U << 25;
// The value is the GPU binary that a host compile embeds.
inline constexpr Properties kNamesGpuBinary = 1U << 26;
// The object depends on the GPU binary's size or contents, or cannot be patched.
inline constexpr Properties kPreventsLateBinding = 1U << 27;
// Adds passes or diagnostics that do not work with bitcode as input.
inline constexpr Properties kNeedsSource = 1U << 28;
// Sets a language option that reaches the backend, which cc1 ignores with bitcode as input.
inline constexpr Properties kTunesBackend = 1U << 29;
// The backend stage must omit it. Its value follows `=`, or else is the next argument.
inline constexpr Properties kFrontendOnly = 1U << 30;
// The backend stage may read a file other than its bitcode.
inline constexpr Properties kBackendReadsFile = 1U << 31;

// Returns zero for an `argument` that the table does not list.
Properties get_properties(std::string_view argument);

// Returns the union of the properties of `arguments`. Values of options are classified like options.
Properties collect_properties(std::span<const std::string> arguments);

// Whether `argument` has at least one of `properties`.
inline bool has_property(std::string_view argument, Properties properties) {
  return (get_properties(argument) & properties) != 0;
}

// Whether some element of `arguments` has at least one of `properties`.
inline bool has_option(std::span<const std::string> arguments, Properties properties) {
  return (collect_properties(arguments) & properties) != 0;
}

// Returns the length of the kPathValue option that `argument` starts with, or zero: 2 for `-I/usr/include`.
size_t get_path_offset(std::string_view argument);

// Whether `arguments`, those of all processes of a compile, make the object depend on source positions that
// the cache key omits. The key holds line numbers if `has_debug_info`.
bool exposes_line_numbers(const Strings& arguments, bool has_debug_info);

}  // namespace archmux::gnu
