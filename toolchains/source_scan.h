// Finds the inputs that a source or a script names in its text, where no call of the C library reveals them.
#pragma once

#include <string_view>

namespace archmux {

// The directives of a C or C++ source that depend on files' modification times.
struct TimeDirectives {
  bool has_dependency_pragma = false;
  bool has_import = false;
};

TimeDirectives find_time_directives(std::string_view source);

enum class Interpreter { kNone, kShell, kPerl, kAwk };
// Identifies the interpreter by the `path` of its executable.
Interpreter get_interpreter(std::string_view path);

// Interpreters read these values at every start, whether or not the script uses them.
struct ScriptInputs {
  // The time, a random number, a process id or the order of two files' times.
  bool has_volatile_variable = false;
  bool has_host_name = false;
};

ScriptInputs find_script_inputs(std::string_view script, Interpreter interpreter);

}  // namespace archmux
