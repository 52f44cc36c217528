// Recognizes tools by their names. It needs no library, so that the preloaded code can use it too.
#pragma once

#include <algorithm>
#include <string_view>

namespace archmux {

// Removes the version suffix: returns `clang` for `clang-19.1`.
inline std::string_view strip_version(std::string_view program) {
  program.remove_suffix(program.size() - (program.find_last_not_of("-.0123456789") + 1));
  return program;
}

// Removes the directory, target prefix and version: returns `gcc` for `/usr/bin/x86_64-linux-gnu-gcc-12`.
inline std::string_view get_bare_name(std::string_view program) {
  std::string_view name = strip_version(program);
  name.remove_prefix(name.find_last_of("-/") + 1);
  return name;
}

// Whether the program at `path` is a compiler, assembler or linker that writes a command's output files.
inline bool writes_compiler_outputs(std::string_view path) {
  // Without their digits, cc1 is `cc` and f951 is `f`.
  constexpr std::string_view kNames[] = {"as",    "bundler", "cc",   "cc1obj", "cc1objplus", "cc1plus",
                                         "clang", "clang++", "f",    "ld",     "ld.bfd",     "ld.gold",
                                         "lld",   "lto",     "mold", "nvlink", "objcopy"};
  return std::ranges::find(kNames, get_bare_name(path)) != std::end(kNames);
}

}  // namespace archmux
