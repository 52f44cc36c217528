#include "toolchains/detection.h"

#include "toolchains/clang/options.h"

namespace archmux {

bool is_compiler_cache(std::string_view path) {
  return is_any_of(get_base_name(path), {"ccache", "sccache"});
}

OrReason<Toolchain> identify_toolchain(std::string_view path, std::string_view real_path) {
  std::string_view name = get_base_name(path);
  std::string_view real_name = get_base_name(real_path);
  if (name.contains("nvcc") && real_name.contains("nvcc")) return NVCC;
  if (clang::is_hipcc(name) ? !is_compiler_cache(real_name) : clang::is_driver(real_name)) return CLANG;
  bool is_wrapped = is_compiler_cache(name) || is_compiler_cache(real_name) || name.contains("nvcc") ||
                    clang::is_driver(name);
  return std::unexpected(is_wrapped ? WRAPPED_COMPILER : OTHER_COMPILER);
}

bool is_compiler_name(std::string_view name) {
  return is_any_of(name, {"nvcc", "hipcc", "g++", "amdclang++"}) ||
         (name.starts_with("clang++") && clang::is_driver(name));
}

std::string_view get_version_keyword(std::string_view name) {
  return name == "nvcc" ? "release" : name == "g++" ? "" : "version";
}

bool reports_debug_build(std::string_view output) {
  return output.contains("assertions") || output.contains("+unoptimized") || output.contains("DEBUG build");
}

}  // namespace archmux
