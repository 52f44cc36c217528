#pragma once

#include "proto/base/strings.h"

namespace archmux {

// Returns an empty string if the working directory has been removed.
std::string get_working_directory();
// Returns `path` up to its last slash, not normalized, or `.` if it has no slash.
std::string get_parent_directory(const std::string& path);
// Splits a colon-separated `list` such as PATH. An empty element becomes `.`.
Strings split_search_path(std::string_view list);
// Returns the canonical form of `path`, or an empty string if it cannot be resolved.
std::string get_real_path(const std::string& path);
// Returns the directory of this executable, even if an upgrade has deleted the file.
std::string get_program_directory();

}  // namespace archmux
