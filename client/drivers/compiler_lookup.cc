#include "client/drivers/compiler_lookup.h"

#include "client/process/files.h"
#include "client/process/program.h"
#include "proto/endpoint.h"
#include "toolchains/detection.h"

namespace archmux {
namespace {

constexpr std::string_view kDefaultPath = "/usr/local/bin:/usr/bin:/bin";

// Whether `path` leads back to the launcher. If `is_nested`, a symlink to a compiler cache counts too,
// because the cache searches PATH for the next compiler, which may be the launcher's symlink again.
bool is_launcher_alias(const std::string& path, bool is_nested) {
  return is_launcher(path) ||
         (is_nested && is_compiler_cache(get_real_path(path)) && !is_compiler_cache(path));
}

}  // namespace

bool names_launcher(const std::string& argument) {
  if (!get_base_name(argument).starts_with("archmux")) return false;
  if (argument.contains('/')) return is_launcher(argument);
  for (const std::string& directory : split_search_path(get_environment_variable("PATH"))) {
    if (std::string path = directory + "/" + argument; is_program(path)) return is_launcher(path);
  }
  return argument == "archmux";
}

std::expected<Command, LookupError> find_compiler(Strings argv) {
  Command command{.path = argv.front(), .argv = std::move(argv), .environment = Environment::current()};
  bool is_nested = !command.environment.get(kNestedVariable).empty();
  command.environment.set(kNestedVariable, "1");
  std::string given_path = command.path;
  bool has_directory = given_path.contains('/');
  if (has_directory && !is_launcher_alias(given_path, false)) {
    if (is_program(given_path)) return command;
    if (::access(given_path.c_str(), F_OK) == 0) {
      return std::unexpected(LookupError{
          kExitCannotRun, "cannot run " + escape_unprintable(given_path) + ": it is not a program"});
    }
    return std::unexpected(
        LookupError{kExitNotFound, "cannot find the compiler " + escape_unprintable(given_path)});
  }
  std::string name(get_base_name(given_path));
  std::string search_path = command.environment.get("PATH");
  bool skipped_alias = has_directory;
  for (const std::string& directory : split_search_path(search_path.empty() ? kDefaultPath : search_path)) {
    command.path = directory + "/" + name;
    if (!is_program(command.path)) continue;
    if (is_launcher_alias(command.path, is_nested)) {
      skipped_alias = true;
      continue;
    }
    // Compilers search PATH for their own argv[0] to locate their installation.
    if (skipped_alias) command.argv.front() = command.path;
    return command;
  }
  return std::unexpected(
      LookupError{kExitNotFound, "cannot find the compiler " + escape_unprintable(name) + " on PATH"});
}

OrReason<Toolchain> detect_toolchain(const Command& command) {
  return identify_toolchain(command.path, resolve_executable(command.path));
}

}  // namespace archmux
