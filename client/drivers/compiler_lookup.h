// Finds the real compiler behind the name that the caller gave.
#pragma once

#include <expected>
#include <string>

#include "client/process/command.h"
#include "proto/names.h"

namespace archmux {

// Set for every process that a launcher starts. A nested launcher runs the real tool directly, unless the
// value names a parent request whose slot it inherits.
inline constexpr const char* kNestedVariable = "ARCHMUX_NESTED";

struct LookupError {
  int status;
  std::string message;
};

// Whether the command name `argument` is a repetition of the launcher, as in `archmux archmux gcc`.
bool names_launcher(const std::string& argument);

// Resolves `argv[0]` on PATH as a shell does, skipping symlinks to archmux.
std::expected<Command, LookupError> find_compiler(Strings argv);

// Resolves the executable of `command`, and identifies it with `identify_toolchain`.
OrReason<Toolchain> detect_toolchain(const Command& command);

}  // namespace archmux
