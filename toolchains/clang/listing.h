// Parses clang's `-###` output, one quoted job per line, into commands with their input and output files. Any
// unrecognized line rejects the whole listing.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "proto/base/strings.h"
#include "proto/names.h"

namespace archmux::clang {

struct File {
  enum class Role {
    kScratch,
    kResult,   // The user's output, staged in the scratch directory.
    kReport,   // Staged too, but auxiliary: a job that fails also writes it.
    kDepfile,  // A report to which every pass contributes.
    kInPlace,  // The user's output, not staged because a later job or the linker uses its name.
  };

  std::string path;
  size_t argument_index = 0;  // The index of the argument that ends with `path`.
  Role role = Role::kScratch;

  bool is_staged() const { return role != Role::kScratch && role != Role::kInPlace; }
};

struct Command {
  StepKind kind = HOST_COMPILE;
  Strings arguments;
  std::string tool;
  std::string arch;
  unsigned unit = 0;  // The source's index in the command, starting at 1.
  // Whether the job is part of a CUDA or HIP pipeline, which the driver aborts after any failure.
  bool offloading = false;
  // Whether the job reads files that its arguments do not name.
  bool needs_all_earlier = false;

  Strings inputs;  // The input files that earlier jobs write.
  std::vector<File> outputs;
  std::optional<File> gpu_binary;  // The input that a host compile embeds.

  bool has(std::string_view argument) const { return contains(arguments, argument); }
  bool has_prefix(std::initializer_list<std::string_view> prefixes) const;
  // Returns the path of the serialized diagnostics file, or an empty string.
  std::string get_serialized_diagnostics_path() const;
  // Returns the depfile among `outputs`, or null.
  const File* find_depfile() const;
};

struct Listing {
  std::string scratch;
  std::vector<Command> jobs;
};

// `scratch` is the TMPDIR that clang ran with.
OrReason<Listing> parse_listing(std::string_view text, const std::string& scratch);

// Returns the job lines in `output`, the standard error of a `-###` run.
OrReason<std::string> extract_job_lines(std::string_view output);

}  // namespace archmux::clang
