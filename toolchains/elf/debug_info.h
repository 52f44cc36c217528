#pragma once

#include <cstdint>
#include <string_view>

#include "proto/wire.pb.h"
#include "toolchains/elf/object.h"

namespace archmux::elf {

// How the included file `file_name` differs from the one that was compiled: `array` has more elements, so the
// declarations after its data are on later lines. Both differences may be negative.
struct ArrayGrowth {
  std::string_view file_name;
  uint64_t after_line = 0;
  int64_t added_lines = 0;
  std::string_view array;
  int64_t added_elements = 0;
};

// Patches the DWARF in `object` to what the compiler would have written after `growth`. Returns a reason if
// that output would differ in more than the array's bound and the line numbers.
Reason patch_debug_info(Object& object, const ArrayGrowth& growth);

}  // namespace archmux::elf
