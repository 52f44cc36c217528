// Converts a step to shell text: its line of the listing, with the step's rewrites applied.
#pragma once

#include <string>

#include "toolchains/nvcc/listing.h"

namespace archmux::nvcc {

// Returns the scratch subdirectory for the redirected outputs of the command at index `line`.
std::string get_private_directory(const Listing& listing, uint32_t line);

// Returns the path to which `step` writes its result. A staged result keeps its base name, which some tools
// record.
std::string get_result_path(const Listing& listing, const Step& step);

// Returns the path to which `bundle` writes its fatbin source under DIVERT_FATBIN.
std::string get_diverted_fatbin_path(const Command& bundle);

// Returns the path that cicc reads under SPECULATE_MODULE_ID, in place of the path `module_id`.
std::string get_speculated_module_id_path(const std::string& module_id);

// Returns the files in the scratch directory that `step` reads.
Strings get_input_paths(const Listing& listing, const Step& step);

// Returns the files that `step` writes.
Strings get_output_paths(const Listing& listing, const Step& step);

// `temp_directory` is where the plain compiler would have written its temporary files.
std::string make_command_text(const Listing& listing, const Step& step, const std::string& temp_directory);

// Returns the text of `bundle` restricted to `images`. It writes the fatbin source that the host compile
// includes.
std::string make_partial_bundle_text(const Command& bundle, const Strings& images);

}  // namespace archmux::nvcc
