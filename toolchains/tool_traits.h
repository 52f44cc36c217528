// Properties of tools and options that affect caching and that tracing cannot detect.
#pragma once

#include <string_view>

#include "proto/base/strings.h"
#include "toolchains/tool_names.h"

namespace archmux {

struct ToolTraits {
  // An interpreter or an unknown program may iterate over the whole environment.
  bool may_read_any_variable = true;
  // The tool reads the clock at every start, but expands no time macro.
  bool always_reads_clock = false;
  // The tool exits with zero and leaves a truncated output when the disk is full.
  bool ignores_write_errors = false;
  // The tool writes the modification times of the sources that it inspects into its output.
  bool records_times = false;
  bool is_clang = false;
  // A linker reads no sources, and its inputs may be gigabytes.
  bool is_linker = false;
};

// `program` is the base name of the executable that runs, after symlinks and interpreters are resolved.
ToolTraits get_tool_traits(std::string_view program, std::string_view first_argument);
// Whether the executable at `path`, run with `arguments`, is part of a compiler and not a user's wrapper.
bool is_toolchain_program(std::string_view path, const Strings& arguments);

// Whether the program at `path`, although named like a tool, is a wrapper for the one at `child_path`.
bool is_wrapped_tool(std::string_view path, std::string_view child_path);
// Whether the program prints the state of the process or the host.
bool reports_system_state(std::string_view path);

// Whether the program tells a driver which GPUs the host has.
bool queries_gpu(std::string_view program);
bool is_gcc_driver(std::string_view program);
bool is_archiver(std::string_view program);

// The environment variables that cicc, ptxas, clang's backends and the dynamic loader read. A remote worker
// has none of them set.
inline constexpr const char* kBackendVariables[] = {"AS_SECURE_LOG_FILE",
                                                    "CAN_FINALIZE_DEBUG",
                                                    "DUMP_KNOBS_TO_FILE",
                                                    "EDG_BASE",
                                                    "EDG_MODULES_PATH",
                                                    "LD_AUDIT",
                                                    "LD_PRELOAD",
                                                    "LIBNVVM_DISABLE_CONCURRENT_API",
                                                    "LLVM_IGNORED_ENV_VAR",
                                                    "LLVM_OVERRIDE_PRODUCER",
                                                    "MALLOC_CONF",
                                                    "NOCOLOR",
                                                    "NVVMCCWIZ",
                                                    "NVVM_IR_VER_CHK",
                                                    "NV_NVVM_VERSION",
                                                    "USR_INCLUDE"};

struct OptionTraits {
  // The result contains times or random numbers, or comes from a plugin with arbitrary behaviour.
  bool is_unrepeatable = false;
  bool queries_cpu = false;
  // clang derives symbol names from the source's device and inode numbers.
  bool records_inodes = false;
};

OptionTraits get_option_traits(const Strings& arguments);

// Splits the `text` of an options file into arguments. Quoting is only approximated, which suffices to
// recognize options.
Strings split_options_text(std::string_view text);
bool names_options_file(const Strings& arguments, std::string_view path);

}  // namespace archmux
