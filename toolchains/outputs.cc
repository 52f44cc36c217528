#include "toolchains/outputs.h"

#include <filesystem>

#include "toolchains/gnu/options.h"
#include "toolchains/nvcc/listing.h"
#include "toolchains/source_files.h"

namespace archmux {
namespace {

std::string get_output_directory(const std::filesystem::path& path) {
  return path.has_parent_path() ? path.parent_path().native() : ".";
}

}  // namespace

bool may_write_output(const Strings& arguments, const std::string& path) {
  namespace fs = std::filesystem;
  constexpr gnu::Properties kSeparateTarget = gnu::kNamesDepfileTarget | gnu::kTakesValue;
  fs::path file = fs::path(path).lexically_normal();
  Strings directories{"."};
  bool has_derived_name = false;
  gnu::Properties previous = 0;
  for (const std::string& argument : arguments) {
    bool is_output = (previous & gnu::kNamesOutput) != 0;
    bool is_target = (previous & kSeparateTarget) == kSeparateTarget;
    fs::path named_file = fs::path(argument).lexically_normal();
    if (named_file == file && !is_target) return is_output;
    if (is_output) directories.push_back(get_output_directory(named_file));
    has_derived_name |= (is_output || looks_like_source(argument)) &&
                        (named_file.stem() == file.stem() || named_file.filename() == file.stem());
    previous = gnu::get_properties(argument);
  }
  return has_derived_name && contains(directories, get_output_directory(file)) &&
         is_any_of(file.extension().native(), {".o", ".d", ".dwo", ".s", ".su", ".ptx", ".cubin", ".fatbin"});
}

bool is_cacheable_output(std::string_view contents) {
  constexpr std::string_view kClangAstMagic = "CPCH";
  return !contents.starts_with(kClangAstMagic);
}

std::string normalize_temp_names(std::string_view text, int process) {
  return nvcc::replace_temp_id(text, nvcc::format_temp_id(process), nvcc::kFixedTempId);
}

}  // namespace archmux
