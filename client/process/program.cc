#include "client/process/program.h"

#include <elf.h>
#include <fcntl.h>

#include "client/process/files.h"
#include "proto/base/shell.h"

namespace archmux {
namespace {

constexpr size_t kFileHeaderSize = 512;

std::string read_file_header(const std::string& path) {
  return read_chunk(Fd(::open(path.c_str(), O_RDONLY | O_CLOEXEC)), kFileHeaderSize);
}

}  // namespace

bool is_program(const std::string& path) {
  struct stat info{};
  return ::stat(path.c_str(), &info) == 0 && S_ISREG(info.st_mode) && ::access(path.c_str(), X_OK) == 0;
}

std::string resolve_executable(const std::string& path, int max_script_depth) {
  std::string text = read_file_header(path);
  if (text.starts_with(ELFMAG)) return get_real_path(path);
  if (max_script_depth == 0 || !text.starts_with("#!") || text.size() == kFileHeaderSize) return "";
  auto commands = split(text, '\n');
  std::erase_if(commands, [](auto line) { return line.starts_with('#'); });
  auto arguments = commands.size() == 1 ? split_shell_words(commands[0]) : std::nullopt;
  bool only_execs = arguments && arguments->size() == 3 && (*arguments)[0].value == "exec" &&
                    (*arguments)[1].value.starts_with('/') && commands[0].ends_with("\"$@\"") &&
                    (*arguments)[2].value == "$@";
  return only_execs ? resolve_executable((*arguments)[1].value, max_script_depth - 1) : "";
}

bool is_launcher(const std::string& path) {
  struct stat info{};
  struct stat own_info{};
  if (::stat(path.c_str(), &info) == 0 && ::stat("/proc/self/exe", &own_info) == 0 &&
      is_same_file(info, own_info))
    return true;
  bool is_symlink = ::lstat(path.c_str(), &info) == 0 && S_ISLNK(info.st_mode);
  return get_base_name(is_symlink ? get_real_path(path) : path) == "archmux" &&
         read_file_header(path).starts_with(ELFMAG);
}

}  // namespace archmux
