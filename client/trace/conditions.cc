#include "client/trace/conditions.h"

#include <fcntl.h>
#include <sys/ioctl.h>
#include <sys/utsname.h>

#include <filesystem>

#include "client/process/files.h"
#include "client/process/program.h"
#include "client/trace/file_digests.h"
#include "client/trace/loader_search.h"

namespace archmux::cache {
namespace {

// These affect only the formatting of diagnostics.
constexpr std::string_view kTerminalVariables[] = {"TERM",     "TERM_URLS",  "COLUMNS", "COLORTERM",
                                                   "NO_COLOR", "GCC_COLORS", "GCC_URLS"};

std::string search_path_list(const std::string& name, const std::string& list) {
  std::string found;
  for (const std::string& directory : split_search_path(list)) {
    std::string path = directory + "/" + name;
    auto status = FileStatus::read(AT_FDCWD, path, true);
    if (!status) continue;
    found += path + ":";
    // A search skips files that are not executable, and a symlink to the launcher continues the search.
    if (get_entry_type(*status) == Entry::PROGRAM && !is_launcher(path)) break;
  }
  return found;
}

std::string compute_listing_digest(const std::string& path) {
  Strings names;
  std::error_code error;
  for (const auto& entry : std::filesystem::directory_iterator(path, error))
    names.push_back(entry.path().filename());
  std::ranges::sort(names);
  return compute_digest(join(names, "/"));
}

// Compares the two NUL-separated `paths` as `#pragma once` does: clang by inode, gcc by mtime in seconds.
std::string get_pragma_once_identity(const std::string& paths) {
  auto first = FileStatus::read(AT_FDCWD, paths.substr(0, paths.find('\0')));
  auto second = FileStatus::read(AT_FDCWD, paths.substr(paths.find('\0') + 1));
  if (!first || !second) return "";
  if (first->device == second->device && first->inode == second->inode) return "same file";
  return first->modified.tv_sec == second->modified.tv_sec ? "same time" : "apart";
}

// Hashes the first CPU's constant lines. Reading all of /proc/cpuinfo takes milliseconds on a large host.
std::string compute_cpu_digest() {
  std::string text = read_chunk(Fd(::open("/proc/cpuinfo", O_RDONLY | O_CLOEXEC)), 8192);
  text.resize(std::min(text.find("\n\n"), text.size()));
  std::string stable_lines;
  for (std::string_view line : split_lines(text)) {
    if (starts_with_any(line, {"vendor", "cpu family", "cpu\t", "model", "stepping", "cache size", "flags",
                               "Features", "CPU ", "isa"}))
      stable_lines += line;
  }
  return compute_digest(stable_lines);
}

std::string get_host_identity() {
  utsname host{};
  ::uname(&host);
  return join({host.nodename, host.domainname, host.release, host.version, host.machine}, "\n");
}

std::string get_terminal_settings(const Environment& environment) {
  winsize size{};
  // gcc takes the width from standard input.
  bool is_terminal = ::ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0;
  std::string value = is_terminal ? std::to_string(size.ws_col) : "none";
  if (is_terminal && ::ioctl(STDIN_FILENO, TIOCGWINSZ, &size) == 0)
    value += " " + std::to_string(size.ws_col);
  for (std::string_view name : kTerminalVariables)
    value += environment.has(name) ? "=" + environment.get(name) : ";";
  return is_stdout_same_as_stderr() ? value + " joined" : value;
}

}  // namespace

std::string evaluate_condition(Condition::Kind kind, const std::string& name,
                               const Environment& environment) {
  switch (kind) {
    case Condition::VARIABLE:
      // A digest, since it may be a secret.
      return environment.has(name) ? compute_digest(environment.get(name)) : "";
    case Condition::VARIABLE_NAMES:
      return compute_digest(join(list_relevant_variables(environment), "="));
    case Condition::PROGRAM_SEARCH:
      return search_path_list(name, environment.get("PATH"));
    case Condition::LIBRARY_SEARCH:
      return search_path_list(name, environment.get("LD_LIBRARY_PATH"));
    case Condition::WORKING_DIRECTORY:
      return environment.get_logical_working_directory() + ":" + get_working_directory();
    case Condition::DIRECTORY_CONTENTS:
      return compute_listing_digest(name);
    case Condition::MODIFIED:
    case Condition::INODE: {
      FileStatus status = FileStatus::read(AT_FDCWD, name, true).value_or(FileStatus());
      return kind == Condition::MODIFIED ? std::to_string(status.modified.tv_sec)
                                         : std::to_string(status.device) + " " + std::to_string(status.inode);
    }
    case Condition::PRAGMA_ONCE_IDENTITY:
      return get_pragma_once_identity(name);
    case Condition::CPU:
      return compute_cpu_digest();
    case Condition::HOST_IDENTITY:
      return get_host_identity();
    case Condition::LOADER_CACHE:
      return find_in_loader_cache(name);
    default:
      return get_terminal_settings(environment);
  }
}

std::string describe_condition(const Condition& condition) {
  const std::string& name = condition.name();
  switch (condition.kind()) {
    case Condition::VARIABLE:
      return "the variable " + name;
    case Condition::VARIABLE_NAMES:
      return "the set of variables, which a script may read,";
    case Condition::PROGRAM_SEARCH:
      return "where PATH finds " + name;
    case Condition::LIBRARY_SEARCH:
      return "where LD_LIBRARY_PATH finds " + name;
    case Condition::WORKING_DIRECTORY:
      return "the working directory";
    case Condition::DIRECTORY_CONTENTS:
      return "the list of files in " + name;
    case Condition::MODIFIED:
      return "the modification time of " + name;
    case Condition::INODE:
      return "the inode of " + name;
    case Condition::PRAGMA_ONCE_IDENTITY:
      return "whether #pragma once confuses " + replace_all(name, {"\0", 1}, " with ");
    case Condition::CPU:
      return "the CPU";
    case Condition::HOST_IDENTITY:
      return "the host's name or kernel";
    case Condition::LOADER_CACHE:
      return "where ld.so.cache finds " + replace_all(name, {"\0", 1}, " or ");
    default:
      return "the terminal";
  }
}

bool is_relevant_variable(std::string_view name) {
  // The first three have conditions of their own.
  return !is_any_of(name, {"PATH", "LD_LIBRARY_PATH", "PWD", "OLDPWD", "_", "SHLVL", "TMPDIR", "TMP", "TEMP",
                           "TEMPDIR", "MAKEFLAGS", "MFLAGS", "MAKELEVEL", "GLIBC_TUNABLES", "DISPLAY",
                           "WINDOWID", "STY", "LINES"}) &&
         !starts_with_any(name,
                          {"ARCHMUX_", "MAKE_TERM", "SSH_", "TMUX", "XDG_SESSION", "DBUS_", "FAKEROOT"}) &&
         !contains(kTerminalVariables, name);
}

Strings list_relevant_variables(const Environment& environment) {
  Strings names;
  for (const std::string& assignment : environment.assignments()) {
    std::string name = assignment.substr(0, assignment.find('='));
    if (is_relevant_variable(name)) names.push_back(name);
  }
  std::ranges::sort(names);
  return names;
}

}  // namespace archmux::cache
