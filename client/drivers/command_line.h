// Inspects a compiler's command line and the files that it names, without running the compiler.
#pragma once

#include "client/process/command.h"
#include "client/settings/settings.h"
#include "toolchains/gnu/arguments.h"

namespace archmux {

// Whether an argument of `command` is a pipe. A pipe can be read only once, but the dry run and every pass
// would each read it.
bool names_pipe(const Command& command);

// Whether an argument is a symlink to this process's standard output or error, as /dev/stdout is. A tool
// whose output is collected would find a pipe there.
bool names_output_stream(const Command& command);

// Returns the arguments of `command`, followed by those of its response files: see `append_response_files`.
Strings expand_response_files(const Command& command);

// Classifies `command`. Returns kOther unless it runs gcc or clang, on regular files only.
DriverMode get_driver_mode(const Command& command);

// Links take most of the time of a clean rebuild from a warm cache. But after an edit the same link seldom
// recurs, and large results would evict objects. So a link is stored only if the file that `-o` names is
// missing, and if its `outputs` are small and all named by `command`, unlike the files of a linker's own
// cache.
bool has_new_output(const Command& command);
bool should_store_link_outputs(const Strings& outputs, const Command& command);

// Rewrites `command` as `settings` require, whether or not it is then split.
void apply_settings(const Settings& settings, Command& command);

}  // namespace archmux
