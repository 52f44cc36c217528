// Lets a host compile run before the GPU binary exists. clang copies that file verbatim into a section of its
// own, so a placeholder can be compiled and the section's contents replaced afterwards.
#pragma once

#include <string>
#include <string_view>

#include "toolchains/clang/listing.h"

namespace archmux::clang {

// Whether `job` embeds a GPU binary, and no option makes its object depend on that binary's size or contents.
bool can_bind_late(const Command& job);

std::string make_placeholder();

OrReason<std::string> bind_gpu_binary(std::string object, std::string_view binary);

}  // namespace archmux::clang
