#include "toolchains/nvcc/module_id.h"

#include "proto/base/strings.h"

namespace archmux::nvcc {

bool is_random_module_id(std::string_view id) {
  auto parts = split(id, '_');
  return parts.size() > 2 && parts.end()[-2].size() == 8 &&
         parts.end()[-2].find_first_not_of("0123456789abcdef") == std::string_view::npos &&
         parts.back().find_first_not_of("0123456789\n") == std::string_view::npos;
}

}  // namespace archmux::nvcc
