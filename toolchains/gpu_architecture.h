#pragma once

#include <string_view>

#include "proto/base/strings.h"

namespace archmux {

// Whether `arch` has the form of a GPU architecture's name, such as `sm_80` or `gfx90a:xnack+`.
inline bool is_gpu_architecture(std::string_view arch) {
  constexpr size_t kMaxArchLength = 32;
  size_t digit_offset = arch.find_first_of("0123456789");
  return digit_offset != std::string_view::npos &&
         is_any_of(arch.substr(0, digit_offset), {"sm_", "compute_", "lto_", "gfx"}) &&
         arch.size() <= kMaxArchLength &&
         arch.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789_:+-") == std::string_view::npos;
}

// Excludes suffixed architectures, which have unique instructions, and virtual ones, whose PTX is embedded.
inline bool is_plain_sm(std::string_view arch) {
  return arch.starts_with("sm_") && arch.find_first_not_of("0123456789", 3) == std::string_view::npos;
}

// Returns the nvcc option that compiles for all `arches` from the PTX of the first.
inline std::string format_gencode(const Strings& arches) {
  return "-gencode 'arch=compute_" + arches.front().substr(3) + ",code=[" + join(arches, ",") + "]'";
}

}  // namespace archmux
