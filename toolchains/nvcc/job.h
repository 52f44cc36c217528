// Turns the steps of nvcc's plan into jobs.
#pragma once

#include "toolchains/job.h"
#include "toolchains/nvcc/listing.h"

namespace archmux::nvcc {

// What a job needs to know of the process that runs it.
struct JobContext {
  std::string working_directory;
  // Where plain nvcc would keep its temporary files.
  std::string temp_directory;
  bool has_remote_server = false;
  // Returns the caller's value of an environment variable, or an empty string.
  std::function<std::string(const std::string& name)> get_variable;
  // Returns the contents of a scratch file.
  std::function<std::string(const std::string& path)> read_file;
};

// `Job::program` is left for the caller to resolve.
Job make_job(const Listing& listing, const Step& step, const JobContext& context);

// Returns every argument that may name one of the caller's input files.
Strings list_sources(const Listing& listing);

// Returns the path of the PTX that `command` writes for a later step, if it does.
std::optional<std::string> find_ptx_output(const Command& command);
// Returns a hash that is equal for two architectures if the PTX of that source differs only in its target.
uint64_t compute_code_hash(const Command& command, std::string_view ptx);

// Returns the path of the module id that `command` writes, if a device link needs the id to be unique.
std::optional<std::string> find_linked_module_id(const Command& command);

}  // namespace archmux::nvcc
