#include "toolchains/traced_options.h"

#include <iterator>

#include "toolchains/tool_traits.h"

namespace archmux {

bool is_options_file(const Strings& options, std::string_view path) {
  return path.ends_with(".cfg") || names_options_file(options, path);
}

Strings list_linker_options(const Strings& arguments) {
  Strings options;
  for (const std::string& argument : arguments) {
    if (argument.starts_with("-Wl,"))
      std::ranges::move(split_options_text(argument), std::back_inserter(options));
  }
  return options;
}

bool uses_precompiled_header(const Strings& options, const Strings& read_paths) {
  return contains(options, "-include-pch") || std::ranges::any_of(read_paths, [](const std::string& path) {
           return path.ends_with(".pch") || path.ends_with(".gch");
         });
}

std::string_view strip_library_extension(std::string_view file_name) {
  bool is_library = file_name.ends_with(".so") || file_name.ends_with(".a");
  return is_library ? file_name.substr(0, file_name.rfind('.')) : file_name;
}

}  // namespace archmux
