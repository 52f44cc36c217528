// Converts a step to arguments: those of its job in the listing, with the step's rewrites applied.
#pragma once

#include <optional>
#include <string>

#include "toolchains/clang/listing.h"

namespace archmux::clang {

// Returns the path to which `step` writes `output`. A staged output keeps its base name, in its own
// directory.
std::string get_output_path(const Listing& listing, const Step& step, const File& output);

// Returns the path of the depfile that `step` writes, if any.
std::optional<std::string> get_depfile_path(const Listing& listing, const Step& step);

// Returns the path of the file that an EARLY_HOST `step` embeds in place of the GPU binary.
std::string get_placeholder_path(const Listing& listing, const Step& step);

Strings make_arguments(const Listing& listing, const Step& step, unsigned slot_count);

}  // namespace archmux::clang
