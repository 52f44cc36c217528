// What archmux reads from an nvcc command line because the listing does not show it.
#pragma once

#include <functional>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "proto/wire.pb.h"

namespace archmux::nvcc {

// nvcc reads options from these environment variables before and after its command line.
inline constexpr const char* kPrependFlagsVariable = "NVCC_PREPEND_FLAGS";
inline constexpr const char* kAppendFlagsVariable = "NVCC_APPEND_FLAGS";

struct DepfileOptions {
  bool system_headers = true;
  bool phony_targets = false;
  std::optional<std::string> target;
  std::optional<std::string> output;
  std::optional<std::string> output_directory;
};

struct Invocation {
  Reason unsplit_reason = NO_REASON;
  // From --threads. Zero means one per CPU. It reorders the listing, so the dry run must override it.
  unsigned threads = 1;
  // The index of the argument that ends with the value of --threads, if that is on the command line.
  std::optional<size_t> threads_argument_index;
  // Whether nvcc's threads take jobserver tokens, so that the build has not divided its -j by their count.
  bool uses_jobserver = false;
  // From --split-compile. Zero means one per CPU.
  unsigned split_compile_threads = 1;
  bool has_random_seed = false;
  DepfileOptions depfile;
};

struct OptionSources {
  std::string prepend_flags;
  std::string append_flags;
  std::function<std::optional<std::string>(const std::string& path)> read_file;
};

Invocation parse_invocation(std::span<const std::string> arguments, const OptionSources& sources);

// Appended to NVCC_APPEND_FLAGS, which nvcc reads last, it makes a threaded command serial.
inline constexpr std::string_view kSerialFlag = " --threads=1";

// Removes from `output` the warning that kSerialFlag causes.
void drop_serial_warning(std::string& output);

}  // namespace archmux::nvcc
