#include <fcntl.h>

#include "client/drivers/command_line.h"
#include "client/drivers/compiler_lookup.h"
#include "client/launcher/command_slots.h"
#include "client/launcher/request.h"
#include "client/process/files.h"
#include "client/process/signals.h"
#include "proto/endpoint.h"

namespace archmux {
namespace {

constexpr int kUsageError = 2;

constexpr std::string_view kHelp = R"(Usage: archmux COMPILER [ARGUMENT...]

Runs a GPU compile as parallel per-architecture steps, inside one budget for the whole host.
The result is the plain compiler's. Other commands run unchanged, under the same budget.
Work that was done before comes from a cache, for plain C and C++ too.
A symlink to archmux that is named like the compiler, earlier on PATH, does the same.

  --help     Print this text
  --version  Print the version

Environment:
  ARCHMUX_SOCKET=PATH      Use this daemon (default: the system's, else your own, started on demand)
  ARCHMUX_CACHE=off        Do not use the cache
  ARCHMUX_CACHE_DIR=DIR    Keep it here (default: ~/.cache/archmux)
  ARCHMUX_CACHE_SIZE=SIZE  Its limit (default: 10G)
  ARCHMUX_REMOTE=URL       Share results and run steps on a Remote Execution API server: see archmux-remote --help
  ARCHMUX_KEEP_GOING=1     After an error, still compile every architecture
  ARCHMUX_DIAGNOSTICS=raw  Do not merge diagnostics that several architectures repeat
  ARCHMUX_VERIFY=1         Also run the plain compiler, and fail on any difference
  ARCHMUX_MARCH_LIST=1     Build every -march given to one -Xopenmp-target, not only the last
  ARCHMUX_LOG=FILE         Append one line for each command, with its outcome
  ARCHMUX_DISABLE=1        Run the plain compiler; or name optimizations to switch off: early-host,early-device,malloc

See also archmuxctl --help and archmuxd --help.
)";

int handle_option(const Strings& argv) {
  if (argv.empty()) {
    write_all(STDERR_FILENO, kHelp);
    return kUsageError;
  }
  if (is_any_of(argv[0], {"--help", "-h"})) return write_all(STDOUT_FILENO, kHelp) ? 0 : 1;
  if (argv[0] == "--version") return write_all(STDOUT_FILENO, "archmux " ARCHMUX_VERSION "\n") ? 0 : 1;
  print_error("expected a compiler, not " + escape_unprintable(argv[0]) + "; see archmux --help");
  return kUsageError;
}

// Otherwise the launcher's own descriptors would take their numbers. The compiler still finds them closed.
void reserve_closed_streams() {
  for (int stream : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) {
    if (::fcntl(stream, F_GETFD) < 0) ::open("/dev/null", O_RDWR | O_CLOEXEC);
  }
}

int run_launcher(Strings argv) {
  // Under any other name, this program acts as the compiler of that name.
  if (!argv.empty() && get_base_name(argv[0]).starts_with("archmux")) argv.erase(argv.begin());
  while (!argv.empty() && names_launcher(argv[0])) argv.erase(argv.begin());
  if (argv.empty() || argv[0].starts_with('-')) return handle_option(argv);
  auto command = find_compiler(std::move(argv));
  if (!command) {
    print_error(command.error().message);
    return command.error().status;
  }
  std::string nested = get_environment_variable(kNestedVariable);
  uint64_t parent_request = parse_parent_request(nested);
  if (!nested.empty() && parent_request == 0) return command->exec();
  Settings settings = Settings::read(command->environment);
  if (settings.disabled && settings.log.empty()) return command->exec();

  apply_settings(settings, *command);
  reserve_closed_streams();
  block_signals();
  ProcessResult result = run_request(*command, settings, parent_request);
  if (result.signal != 0) exit_by_signal(result.signal);
  return result.status;
}

}  // namespace
}  // namespace archmux

int main(int argc, char** argv) try {
  return archmux::run_launcher({argv, argv + argc});
} catch (const std::exception& error) {
  archmux::print_error(error.what());
  return 1;
}
