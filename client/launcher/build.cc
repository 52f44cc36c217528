#include "client/launcher/build.h"

#include <unistd.h>

#include "proto/base/process_info.h"
#include "proto/base/read_file.h"

namespace archmux {
namespace {

Strings read_process_arguments(pid_t process) {
  std::string text = read_file("/proc/" + std::to_string(process) + "/cmdline").value_or("");
  auto arguments = split(text, '\0');
  return {arguments.begin(), arguments.end()};
}

uint64_t compute_build_key(const ProcessInfo& process) {
  return static_cast<uint64_t>(process.start_tick) << 32 | process.id;
}

}  // namespace

// A build is identified by the nearest build tool that was given -j; or by a ninja that inherits no limit
// from a parent make; or else by the topmost make, whose limit its sub-makes share.
Build Build::find_current(std::string_view makeflags) {
  BuildFlags inherited = BuildFlags::parse_makeflags(makeflags);
  // If no ancestor is a build tool, the key is the parent, or the session if MAKEFLAGS has -j.
  Build build{.key = static_cast<uint64_t>(inherited.jobs ? ::getsid(0) : ::getppid()),
              .jobs = inherited.jobs.value_or(0),
              .jobserver = inherited.jobserver};
  for (auto process = is_proc_in_own_namespace() ? ProcessInfo::read(::getppid()) : std::nullopt; process;
       process = ProcessInfo::read(process->parent)) {
    if (is_any_of(process->name, {"make", "gmake", "remake"})) {
      build.key = compute_build_key(*process);
      if (build.make == 0) build.make = process->id;
      auto jobs = BuildFlags::parse_make_arguments(read_process_arguments(process->id)).jobs;
      // A recipe may have cleared MAKEFLAGS.
      if (jobs && !inherited.jobs) build.jobs = *jobs;
      if (jobs) break;
    } else if (build.make == 0 && is_any_of(process->name, {"ninja", "ninja-build", "samu"})) {
      auto jobs = BuildFlags::parse_ninja_arguments(read_process_arguments(process->id)).jobs;
      bool inherits_make_limit = !inherited.jobserver.empty() || inherited.jobs == 1;
      if (jobs || !inherits_make_limit) return {compute_build_key(*process), jobs.value_or(0)};
      build.key = compute_build_key(*process);
    }
  }
  return build;
}

}  // namespace archmux
