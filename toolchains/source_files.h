#pragma once

#include <string_view>

#include "proto/base/strings.h"

namespace archmux {

// Whether a compiler's `argument` has the extension of a C, C++, CUDA or HIP source file.
inline bool looks_like_source(std::string_view argument) {
  return !argument.starts_with('-') && argument.contains('.') &&
         is_any_of(argument.substr(argument.rfind('.') + 1),
                   {"cu", "hip", "c", "cc", "cpp", "cxx", "c++", "C"});
}

}  // namespace archmux
