#include "toolchains/thread_usage.h"

namespace archmux {

std::optional<size_t> find_nvcc_index(const Strings& argv) {
  for (size_t index = 0; index < std::min<size_t>(2, argv.size()); ++index) {
    if (get_base_name(argv[index]).starts_with("nvcc")) return index;
  }
  return std::nullopt;
}

ThreadUsage compute_thread_usage(unsigned lto_job_count, const nvcc::Invocation* invocation,
                                 size_t nvcc_index) {
  ThreadUsage usage{.has_lto_jobs = lto_job_count != 1};
  unsigned inner_count = lto_job_count;
  if (invocation != nullptr) {
    usage.count = invocation->threads;
    if (invocation->threads_argument_index && usage.count != 1)
      usage.argument_index = *invocation->threads_argument_index + nvcc_index;
    usage.threads_per_job = invocation->uses_jobserver ? 1 : invocation->threads;
    if (invocation->split_compile_threads != 1) inner_count = invocation->split_compile_threads;
  }
  usage.needs_cpu_limit = inner_count != 1 || (usage.count != 1 && !usage.argument_index);
  if (usage.count == 1) usage.count = inner_count;
  return usage;
}

void set_thread_count(const ThreadUsage& usage, Strings& argv, unsigned thread_count) {
  if (!usage.argument_index || usage.count == 1) return;
  std::string& option = argv[*usage.argument_index + 1];
  option = option.substr(0, option.find_last_not_of("0123456789") + 1) + std::to_string(thread_count);
}

}  // namespace archmux
