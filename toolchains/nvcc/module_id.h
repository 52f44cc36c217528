// nvcc gives each translation unit a module id. A device link fails if two of its objects have the same id.
#pragma once

#include <string_view>

namespace archmux::nvcc {

// Whether `id` derives from the time and the process id. That is so for a source that defines no external
// symbol, or none near its start.
bool is_random_module_id(std::string_view id);

}  // namespace archmux::nvcc
