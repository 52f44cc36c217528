#pragma once

#include <string>

#include "toolchains/nvcc/listing.h"

namespace archmux::nvcc {

struct HostFlags {
  // Whether the object is the only output, and depends neither on its path nor on the GPU binary, beyond what
  // late binding patches. An unknown flag makes this false.
  bool movable = true;
  bool debug_info = false;
};

HostFlags classify_host_flags(const Command& host_compile);

// Marks each host compile in `listing` as receiving unlisted flags: it is then not movable and has debug
// info.
void assume_hidden_host_flags(Listing& listing);

// Whether the flags that reached the real compiler rule out what the listed flags of `host_compile` allow.
// `other_options` are those of cc1plus and of the driver's config files.
bool contradicts_listing(const Command& host_compile, const Strings& driver_arguments,
                         const Strings& other_options);

// Returns `path` as debug info records it, after the prefix maps of `host_compile`.
std::string map_debug_path(const Command& host_compile, const std::string& path);

}  // namespace archmux::nvcc
