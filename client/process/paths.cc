#include "client/process/paths.h"

#include <filesystem>
#include <ranges>

namespace archmux {

std::string get_working_directory() {
  std::error_code error;
  return std::filesystem::current_path(error);
}

std::string get_parent_directory(const std::string& path) {
  size_t slash = path.rfind('/');
  return slash == std::string::npos ? "." : path.substr(0, std::max<size_t>(slash, 1));
}

Strings split_search_path(std::string_view list) {
  Strings directories;
  for (auto directory : std::views::split(list, ':'))
    directories.push_back(directory.empty() ? "." : std::string(directory.begin(), directory.end()));
  return directories;
}

std::string get_real_path(const std::string& path) {
  std::error_code error;
  return std::filesystem::canonical(path, error);
}

std::string get_program_directory() {
  std::error_code error;
  std::string program = std::filesystem::read_symlink("/proc/self/exe", error);
  return program.empty() ? "/" : get_parent_directory(program);
}

}  // namespace archmux
