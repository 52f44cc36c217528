#pragma once

#include "toolchains/nvcc/listing.h"

namespace archmux::nvcc {

// Whether `command` runs cicc or ptxas, reads only its inputs, and gives the same outputs in any directory.
// With line or debug info, both tools access the sources. An unknown option makes this false.
bool is_hermetic(const Command& command);

// Whether `ptx` may have `.file` directives. ptxas accesses the sources that they name.
inline bool names_sources(std::string_view ptx) { return contains_substring(ptx, ".file"); }

}  // namespace archmux::nvcc
