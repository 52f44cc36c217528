// The C file in which fatbinary passes the GPU binary to the host compiler: a top-level `asm` of `.quad`
// lines, between a head and a tail that depend only on fatbinary's options.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace archmux::nvcc {

struct FatbinSource {
  std::string head;
  std::string tail;  // Without the array's size.
  std::string section;
  std::string data;
  uint64_t declared_quads = 0;
  uint64_t head_lines = 0;
  uint64_t data_lines = 0;

  static std::optional<FatbinSource> parse(std::string_view text);

  // Returns a source with this head and tail and a single data value. It declares `quads` array elements, and
  // has as many lines as a real source of that size.
  std::string make_placeholder(uint64_t quads) const;
};

inline constexpr uint64_t kQuadsPerLine = 4;

}  // namespace archmux::nvcc
