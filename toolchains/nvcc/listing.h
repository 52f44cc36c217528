// Parses nvcc's `--dryrun` output into commands with their input and output files. Any unrecognized line
// rejects the whole listing.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "proto/base/shell.h"
#include "proto/base/strings.h"
#include "proto/names.h"

namespace archmux::nvcc {

struct Output {
  std::string path;
  size_t word_index = 0;  // The index of the shell word that ends with `path`.
};

struct Command {
  StepKind kind = PREPROCESS;
  std::string text;
  std::vector<ShellWord> words;
  std::string tool;
  std::string arch;
  std::string source;    // The source file of a host compiler command or of a depfile.
  unsigned threads = 1;  // From --split-compile. Zero means one per CPU.
  unsigned unit = 0;     // The index of the nvcc command's input file that this belongs to.

  Strings inputs;                // In the scratch directory.
  Strings outputs;               // In the scratch directory.
  std::optional<Output> result;  // The value of `-o` or its equivalent, in any directory.
  bool publishes = false;        // Whether `result` is outside the scratch directory.

  std::optional<Output> fatbin_source;    // Written by fatbinary, included by the host compile.
  std::optional<Output> registration;     // Written by nvlink.
  std::optional<Output> module_id;        // Written by the first frontend.
  std::optional<Output> module_id_input;  // The module id file, if this is a cicc that reads it.
  // For the host compile of a CUDA source: the indices of the commands that write its GPU binary and its
  // stubs.
  std::optional<uint32_t> bundle;
  std::optional<uint32_t> stub_writer;
  // For a host compile: a wrapper or a specs file adds flags to `words`.
  bool has_hidden_flags = false;

  bool has(std::string_view word) const {
    return std::ranges::find(words, word, &ShellWord::value) != words.end();
  }
};

struct Listing {
  std::string scratch;
  std::string messages;  // nvcc's own warnings, which come before every step's.
  Strings environment;   // NAME=value, exported to the steps.
  std::vector<Command> commands;
};

// Returns the index of the command that writes the module id, if there is exactly one and a cicc reads it.
std::optional<uint32_t> find_module_id_writer(const Listing& listing);

// `scratch` is the TMPDIR that nvcc ran with.
OrReason<Listing> parse_listing(std::string_view text, const std::string& scratch);

// nvcc's temporary names start with `tmpxft_` and its process id in eight hex digits.
inline constexpr std::string_view kTempPrefix = "tmpxft_";
inline constexpr std::string_view kFixedTempId = "00000000";

std::string format_temp_id(int process_id);
// Returns the id in the temporary names under `scratch` in `text`, or an empty string.
std::string_view find_temp_id(std::string_view text, const std::string& scratch);
std::string replace_temp_id(std::string_view text, std::string_view from, std::string_view to);

}  // namespace archmux::nvcc
