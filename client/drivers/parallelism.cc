#include "client/drivers/parallelism.h"

#include "client/drivers/command_line.h"
#include "client/process/files.h"
#include "client/process/program.h"
#include "toolchains/gnu/options.h"
#include "toolchains/tool_traits.h"

namespace archmux {

nvcc::Invocation read_nvcc_invocation(const Command& command, size_t nvcc_index) {
  const Environment& environment = command.environment;
  return nvcc::parse_invocation(
      command.args().subspan(nvcc_index),
      {environment.get(nvcc::kPrependFlagsVariable), environment.get(nvcc::kAppendFlagsVariable), read_file});
}

CommandThreads CommandThreads::from_command(const Command& command) {
  bool has_jobserver = command.environment.get("MAKEFLAGS").contains("--jobserver-");
  unsigned lto_job_count = count_lto_jobs(expand_response_files(command), has_jobserver);
  auto nvcc_index = find_nvcc_index(command.argv);
  if (!nvcc_index) return {compute_thread_usage(lto_job_count, nullptr, 0)};
  nvcc::Invocation invocation = read_nvcc_invocation(command, *nvcc_index);
  return {compute_thread_usage(lto_job_count, &invocation, *nvcc_index)};
}

bool is_host_only_link(const Command& command) {
  return get_driver_mode(command) == DriverMode::kLink &&
         !gnu::has_option(expand_response_files(command), gnu::kLinksDeviceCode);
}

void CommandThreads::limit_lto_jobs(Command& command, unsigned job_count) const {
  // gcc also takes -flto=N from the objects, so any of its links may run parallel jobs.
  bool is_gcc_link =
      is_gcc_driver(get_base_name(get_real_path(command.path))) && may_link(expand_response_files(command));
  if (!has_lto_jobs && !is_gcc_link) return;
  Environment& environment = command.environment;
  std::string script = get_parent_directory(get_program_directory()) + "/lib/archmux/lto-make";
  // gcc splits MAKE into arguments.
  if (script.find_first_of(" \t\n\"'\\") != std::string::npos || !is_program(script)) return;
  std::string make = environment.get("MAKE");
  if (make != script) environment.set("ARCHMUX_LTO_MAKE", make.empty() ? "make" : make);
  environment.set("ARCHMUX_LTO_JOBS", std::to_string(job_count));
  environment.set("MAKE", script);
}

}  // namespace archmux
