// The `malloc` optimization: tools spend less time in the allocator and the kernel, and write the same bytes.
#pragma once

#include "client/process/command.h"

namespace archmux {

void tune_memory(Command& command);

}  // namespace archmux
