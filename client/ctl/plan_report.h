#pragma once

#include "proto/base/strings.h"

namespace archmux {

enum class PlanFormat { kTree, kJson, kGraphviz };

// Prints the steps of the command `argv`, or why it would not be split, and returns the exit status. Needs no
// daemon, and compiles nothing.
int print_plan(Strings argv, PlanFormat format);

}  // namespace archmux
