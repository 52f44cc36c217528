#pragma once

#include "proto/base/strings.h"

namespace archmux {

// Prints the dependencies that have changed since the last compile of either the command `argv` or `source`,
// and the steps that they invalidate. Needs no daemon, and compiles nothing.
void print_why_report(Strings argv, const std::string& source, bool json);

}  // namespace archmux
