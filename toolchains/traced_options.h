// Interprets the options and file names that appear in the trace of a compiler's tools.
#pragma once

#include <string_view>

#include "proto/base/strings.h"

namespace archmux {

// clang's driver edits its command line as this variable specifies.
inline constexpr const char* kOverrideOptionsVariable = "CCC_OVERRIDE_OPTIONS";
// The prefix of the names of gcc's temporary files.
inline constexpr const char* kGccTemporaryPrefix = "cc";

// Whether `path`, which a tool with `options` has read, is a response file or a clang configuration file.
bool is_options_file(const Strings& options, std::string_view path);

// Splits each `-Wl,` option in `arguments`. With a response file, gcc passes these to the linker in a
// temporary file, so they are not among the linker's arguments.
Strings list_linker_options(const Strings& arguments);

// Whether a compile with `options` that read `read_paths` used a precompiled header.
bool uses_precompiled_header(const Strings& options, const Strings& read_paths);

// Returns `file_name` without a final `.so` or `.a`, both of which a linker tries for one `-l` option.
std::string_view strip_library_extension(std::string_view file_name);

}  // namespace archmux
