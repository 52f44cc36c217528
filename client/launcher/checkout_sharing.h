// Shares a plain C or C++ compile's object among checkouts of the same sources. A first compile pays nothing
// for this. A later checkout runs the preprocessor once, which proves the objects equal and writes the
// depfile.
#pragma once

#include "client/launcher/command_cache.h"

namespace archmux {

// Stores `hit`, the result of `run`, under a key without the checkout's directories, if it cannot depend on
// them.
void store_for_other_checkouts(const CommandCache& command_cache, const cache::TracedRun& run,
                               cache::Hit hit);

// Writes the outputs of such a result, stores them under the command's own key, and returns what to print.
std::optional<ProcessResult> restore_from_other_checkout(const CommandCache& command_cache,
                                                         cache::FileScope scope);

}  // namespace archmux
