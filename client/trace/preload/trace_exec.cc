// Interposes the C library functions that start a program. They record the start, and undo archmux's changes
// to the environment of a program that cannot load its libraries or is not part of the compile.
#include <alloca.h>

#include <climits>
#include <cstdarg>
#include <cstdio>
#include <cstring>

#include "client/process/injection.h"
#include "client/trace/preload/interpose.h"
#include "client/trace/preload/trace_contents.h"

// NOLINTBEGIN(bugprone-reserved-identifier,readability-identifier-naming,misc-use-internal-linkage)
namespace archmux {
namespace {

using StringArray = char* const*;

constexpr Path kShell = "/bin/sh";

// Returns the value of the variable whose name is `prefix` followed by the name in `assignment`, or null.
const char* find_related_value(StringArray environment, const char* prefix, const char* assignment) {
  size_t prefix_length = std::strlen(prefix);
  size_t name_length = std::strcspn(assignment, "=") + 1;
  for (; *environment != nullptr; ++environment) {
    if (std::strncmp(*environment, prefix, prefix_length) == 0 &&
        std::strncmp(*environment + prefix_length, assignment, name_length) == 0)
      return *environment + prefix_length + name_length;
  }
  return nullptr;
}

// Calls `run` with a copy of `environment` in which each injected value is replaced by the original one. What
// a wrapper has added around that value stays.
template <typename Function>
int run_without_injections(StringArray environment, Function run) {
  size_t count = 0;
  while (environment[count] != nullptr) ++count;
  auto** restored = static_cast<char**>(alloca((count + 1) * sizeof(char*)));
  char** next = restored;
  for (StringArray entry = environment; *entry != nullptr; ++entry) {
    if (std::strstr(*entry, kInjectedPrefix) == *entry || std::strstr(*entry, kOriginalPrefix) == *entry)
      continue;
    const char* injected = find_related_value(environment, kInjectedPrefix, *entry);
    const char* value = *entry + std::strcspn(*entry, "=");
    const char* match = injected != nullptr ? std::strstr(value, injected) : nullptr;
    if (match == nullptr) {
      *next++ = *entry;
      continue;
    }
    const char* original = find_related_value(environment, kOriginalPrefix, *entry);
    if (original == nullptr && std::strcmp(value + 1, injected) == 0) continue;
    if (original == nullptr) original = "";
    size_t size = std::strlen(*entry) + std::strlen(original) + 1;
    *next = static_cast<char*>(alloca(size));
    std::snprintf(*next++, size, "%.*s%s%s", static_cast<int>(match - *entry), *entry, original,
                  match + std::strlen(injected));
  }
  *next = nullptr;
  return run(restored);
}

// Repeats the C library's PATH search for `name`, which cannot be interposed, to record its lookups.
Path search_path(Path name, char (&found)[PATH_MAX]) {
  const char* list = find_variable("PATH");
  if (std::strchr(name, '/') != nullptr) return name;
  for (const char* directory = list != nullptr ? list : "/bin:/usr/bin";; ++directory) {
    size_t length = std::strcspn(directory, ":");
    std::snprintf(found, sizeof found, "%.*s%s%s", static_cast<int>(length), directory,
                  length != 0 ? "/" : "", name);
    if (record_lookup(AT_FDCWD, found, ::syscall(SYS_faccessat, long{AT_FDCWD}, found, long{X_OK})) == 0)
      return found;
    directory += length;
    if (*directory == '\0') return name;
  }
}

// Calls `run` with the environment for the program at `path`. The launcher checks that each program that ran
// has reported its start.
template <typename Function>
int execute_traced(Path path, StringArray environment, Function run) {
  record_event(Access::kExecuting, path);
  publish_all_outputs();
  bool needs_original = environment != nullptr && (is_detached() || is_foreign_program(path));
  int failure = needs_original ? run_without_injections(environment, run) : run(environment);
  if (failure != 0) record_event(Access::kNotExecuted, path);
  return failure;
}

// Calls `run` with an array of `first` and the rest of the null-terminated `list`, which it consumes.
template <typename Function>
int run_with_array(char* first, va_list& list, Function run) {
  va_list copy;
  va_copy(copy, list);
  size_t count = 1;
  for (char* argument = first; argument != nullptr; argument = va_arg(copy, char*)) ++count;
  va_end(copy);
  auto** argv = static_cast<char**>(alloca(count * sizeof(char*)));
  for (size_t index = 0; index < count; ++index) argv[index] = index == 0 ? first : va_arg(list, char*);
  return run(argv);
}

}  // namespace

INTERPOSE(int, execve, Path path, StringArray argv, StringArray environment) {
  return execute_traced(path, environment, [&](StringArray variables) {
    return static_cast<int>(::syscall(SYS_execve, path, argv, variables));
  });
}
INTERPOSE(int, execv, Path path, StringArray argv) { return traced_execve(path, argv, environ); }
INTERPOSE(int, execvpe, Path name, StringArray argv, StringArray environment) {
  char found[PATH_MAX];
  return execute_traced(search_path(name, found), environment,
                        [&](StringArray variables) { return REAL(execvpe)(name, argv, variables); });
}
INTERPOSE(int, execvp, Path name, StringArray argv) { return traced_execvpe(name, argv, environ); }

// Defines a function that takes its arguments as a list, and evaluates `call` with them in `argv`.
#define INTERPOSE_VARIADIC(symbol, call)                                              \
  INTERPOSE(int, symbol, Path path, char* first, ...) {                               \
    va_list list;                                                                     \
    va_start(list, first);                                                            \
    int result = run_with_array(first, list, [&](StringArray argv) { return call; }); \
    va_end(list);                                                                     \
    return result;                                                                    \
  }
INTERPOSE_VARIADIC(execl, traced_execv(path, argv))
INTERPOSE_VARIADIC(execlp, traced_execvp(path, argv))
INTERPOSE_VARIADIC(execle, traced_execve(path, argv, va_arg(list, StringArray)))

INTERPOSE(int, posix_spawn, pid_t* child, Path path, const void* actions, const void* options,
          StringArray argv, StringArray environment) {
  return execute_traced(path, environment, [&](StringArray variables) {
    return REAL(posix_spawn)(child, path, actions, options, argv, variables);
  });
}
INTERPOSE(int, posix_spawnp, pid_t* child, Path name, const void* actions, const void* options,
          StringArray argv, StringArray environment) {
  char found[PATH_MAX];
  return execute_traced(search_path(name, found), environment, [&](StringArray variables) {
    return REAL(posix_spawnp)(child, name, actions, options, argv, variables);
  });
}
// The child opens `path` through a call that cannot be interposed.
INTERPOSE(int, posix_spawn_file_actions_addopen, void* actions, int descriptor, Path path, int flags,
          unsigned mode) {
  record_event((flags & O_CREAT) != 0 ? Access::kCreated : Access::kFound, path);
  return REAL(posix_spawn_file_actions_addopen)(actions, descriptor, path, flags, mode);
}

// These two start the shell through a call that cannot be interposed.
INTERPOSE(int, system, const char* command) {
  if (command != nullptr) record_event(Access::kExecuting, kShell);
  return REAL(system)(command);
}
INTERPOSE(FILE*, popen, const char* command, const char* mode) {
  record_event(Access::kExecuting, kShell);
  return REAL(popen)(command, mode);
}

}  // namespace archmux
// NOLINTEND(bugprone-reserved-identifier,readability-identifier-naming,misc-use-internal-linkage)
