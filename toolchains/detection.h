// Recognizes compilers, and the compiler caches that wrap them, by their file names.
#pragma once

#include <string_view>

#include "proto/names.h"

namespace archmux {

// Whether the program at `path` is ccache or sccache.
bool is_compiler_cache(std::string_view path);

// Returns the toolchain of the program that is started as `path` and whose executable is `real_path`. A
// wrapper gives WRAPPED_COMPILER, because a listing does not show everything that it does.
OrReason<Toolchain> identify_toolchain(std::string_view path, std::string_view real_path);

// Whether `name` is a usual name of a GPU compiler or of its host compiler on PATH.
bool is_compiler_name(std::string_view name);
// Returns a word of the line with the version number in the `--version` output of the compiler `name`.
std::string_view get_version_keyword(std::string_view name);
// Whether clang's version `output` shows a build with assertions or without optimization.
bool reports_debug_build(std::string_view output);

}  // namespace archmux
