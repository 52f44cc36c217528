// What the arguments of gcc or clang request.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "proto/base/strings.h"

namespace archmux {

// Returns `arguments`, followed by those of the response files that they name with `@`, recursively. The
// files are split by `split_options_text`, so the result only serves to classify the command.
Strings append_response_files(std::span<const std::string> arguments,
                              std::optional<std::string> (*read_response_file)(const std::string& path));

// Whether a command only compiles files, or only links files. kOther also covers queries and commands that
// use a standard stream.
enum class DriverMode { kOther, kCompile, kLink };
DriverMode classify_arguments(const Strings& arguments);

// Returns the part of `argument` that may be a path: what follows `=`, `-o` or an option's name.
std::string_view get_option_value(std::string_view argument);

// Returns the argument after `-o`, or an empty string.
std::string find_output_path(const Strings& arguments);

// Whether one of `arguments` names standard input as an input file.
bool names_standard_input(std::span<const std::string> arguments);

// Whether `arguments` have an option without which a compiler takes no source from standard input.
bool allows_piped_source(std::span<const std::string> arguments);

// Whether `arguments` ask a compiler driver to link, if it has anything to link.
bool may_link(const Strings& arguments);

// Returns the number of LTO jobs that `arguments` request, or zero for one per CPU. gcc uses a jobserver
// without being asked, if `has_jobserver`.
unsigned count_lto_jobs(const Strings& arguments, bool has_jobserver);

}  // namespace archmux
