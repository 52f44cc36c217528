// Classifies executable files.
#pragma once

#include <string>

namespace archmux {

bool is_program(const std::string& path);

// Returns the canonical path of the ELF executable that `path` runs, following scripts whose only command is
// `exec /path/program "$@"`, such as Debian's nvcc. Returns an empty string for any other script.
std::string resolve_executable(const std::string& path, int max_script_depth = 1);

// Whether `path` resolves to this executable, or to the launcher of any installation.
bool is_launcher(const std::string& path);

}  // namespace archmux
