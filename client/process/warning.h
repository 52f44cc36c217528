#pragma once

#include <string>

namespace archmux {

// Prints `message` as a warning, unless a process of this user has printed it within the last hour. It is
// repeated after that because the first compile is often a configure test, whose output is discarded.
void print_warning_once(const std::string& message);

}  // namespace archmux
