// The parallelism inside one command: nvcc's --threads and --split-compile, and the jobs of an LTO link.
#pragma once

#include <optional>

#include "proto/base/strings.h"
#include "toolchains/nvcc/options.h"

namespace archmux {

struct ThreadUsage {
  // The number of threads or jobs that the command requests. Zero means one per CPU.
  unsigned count = 1;
  // The index, not counting argv[0], of the argument that ends with `count`, if the command line has one.
  std::optional<size_t> argument_index;
  // The number of threads that the build expects per job: nvcc's --threads, unless they take jobserver
  // tokens.
  unsigned threads_per_job = 1;
  bool has_lto_jobs = false;
  // Whether the command may run more threads than `set_thread_count` allows, so that its CPUs must be
  // limited.
  bool needs_cpu_limit = false;
};

// Returns the index of nvcc in `argv`: 0, or 1 after a wrapper, as in `ccache nvcc`.
std::optional<size_t> find_nvcc_index(const Strings& argv);

// `lto_job_count` is the result of `count_lto_jobs`. `invocation` is null unless the command runs nvcc, which
// is then at `nvcc_index` in its argv.
ThreadUsage compute_thread_usage(unsigned lto_job_count, const nvcc::Invocation* invocation,
                                 size_t nvcc_index);

// Replaces the count in `argv`, the command that `usage` describes, by `thread_count`, if it is there.
void set_thread_count(const ThreadUsage& usage, Strings& argv, unsigned thread_count);

}  // namespace archmux
