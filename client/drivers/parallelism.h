// A command's own parallelism: nvcc's --threads and --split-compile, and the jobs of link-time optimization.
#pragma once

#include "client/process/command.h"
#include "toolchains/nvcc/options.h"
#include "toolchains/thread_usage.h"

namespace archmux {

// Parses the options of the nvcc that is at `nvcc_index` in the argv of `command`.
nvcc::Invocation read_nvcc_invocation(const Command& command, size_t nvcc_index = 0);

struct CommandThreads : ThreadUsage {
  static CommandThreads from_command(const Command& command);
  // Makes `command` use `slot_count` threads, if an argument sets their number.
  void limit_count(Command& command, unsigned slot_count) const {
    set_thread_count(*this, command.argv, slot_count);
  }
  // Makes a gcc link run at most `job_count` LTRANS jobs at once. Their count does not affect the output.
  void limit_lto_jobs(Command& command, unsigned job_count) const;
};

// Whether `command` is a link by gcc or clang with no source and no offloading, and so has one job.
bool is_host_only_link(const Command& command);

}  // namespace archmux
