// Writes to this process's standard output and standard error.
#pragma once

#include <string_view>

namespace archmux {

// Prints a compiler's output. A pipe is locked against other launchers and written in whole lines.
void print_output(std::string_view out, std::string_view err);

// Whether `print_output` has failed to write something.
bool has_lost_output();

}  // namespace archmux
