// Lets the host compile run before the GPU binary exists. It compiles a placeholder, which is then replaced
// in the object by the real binary. The result is byte-identical to that of a serial compile.
#pragma once

#include <string>
#include <string_view>

#include "proto/base/strings.h"
#include "proto/names.h"

namespace archmux::nvcc {

// Returns a placeholder for the fatbin source of `images`. `sample_source` is fatbinary's output for
// `sampled_images`, a subset of them. The size matters only if `has_debug_info`: the placeholder's array
// bound and line numbers must then occupy fields as wide as the real ones.
OrReason<std::string> make_placeholder(std::string_view sample_source, const Strings& sampled_images,
                                       const Strings& images, bool has_debug_info);

// Returns `object`, which was compiled with the fatbin source `placeholder`, as if it had been compiled with
// `real`. The host source includes that file as `file_name`.
OrReason<std::string> bind_fatbin(std::string object, std::string_view placeholder, std::string_view real,
                                  std::string_view file_name);

}  // namespace archmux::nvcc
