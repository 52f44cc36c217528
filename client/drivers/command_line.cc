#include "client/drivers/command_line.h"

#include "client/drivers/compiler_lookup.h"
#include "client/process/files.h"
#include "client/process/program.h"
#include "toolchains/clang/options.h"
#include "toolchains/tool_traits.h"

namespace archmux {

bool names_pipe(const Command& command) {
  return std::ranges::any_of(command.args(), [](const std::string& argument) {
    return is_pipe(std::string(argument.starts_with('@') ? std::string_view(argument).substr(1)
                                                         : get_option_value(argument)));
  });
}

bool names_output_stream(const Command& command) {
  auto is_stream = [](const struct stat& file, int stream) {
    struct stat info{};
    return ::fstat(stream, &info) == 0 && is_same_file(info, file);
  };
  for (const std::string& argument : expand_response_files(command)) {
    for (std::string_view part : split(argument, ',')) {
      std::string path(get_option_value(part));
      auto symlink_info = get_lstat(path);
      struct stat target{};
      if (symlink_info && S_ISLNK(symlink_info->st_mode) && ::stat(path.c_str(), &target) == 0 &&
          (is_stream(target, STDOUT_FILENO) || is_stream(target, STDERR_FILENO)))
        return true;
    }
  }
  return false;
}

Strings expand_response_files(const Command& command) {
  return append_response_files(command.args(), read_file);
}

DriverMode get_driver_mode(const Command& command) {
  DriverMode mode = classify_arguments(expand_response_files(command));
  if (mode == DriverMode::kOther) return mode;
  std::string real_path = resolve_executable(command.path);
  if ((!is_gcc_driver(get_base_name(real_path)) && detect_toolchain(command) != CLANG) ||
      names_pipe(command) || names_output_stream(command))
    return DriverMode::kOther;
  return mode;
}

bool has_new_output(const Command& command) {
  std::string output = find_output_path(expand_response_files(command));
  return !output.empty() && !get_lstat(output);
}

bool should_store_link_outputs(const Strings& outputs, const Command& command) {
  constexpr int64_t kMaxOutputSize = int64_t{16} << 20;
  Strings arguments = expand_response_files(command);
  std::string command_text = join(arguments, " ");
  // Formats other than ELF contain a timestamp.
  bool is_elf = !resolve_executable(find_output_path(arguments), 0).empty();
  return is_elf && std::ranges::all_of(outputs, [&](const std::string& path) {
           auto info = get_lstat(path);
           return info && info->st_size <= kMaxOutputSize && command_text.contains(path);
         });
}

void apply_settings(const Settings& settings, Command& command) {
  if (settings.march_list && !settings.disabled)
    command.argv = clang::expand_march_lists(std::move(command.argv));
}

}  // namespace archmux
