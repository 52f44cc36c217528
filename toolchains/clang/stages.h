// Splits a CUDA or HIP compile job into a frontend and a backend stage. The unoptimized bitcode between them
// is a cache key that survives edits to comments, and to host code for a device job or the reverse.
#pragma once

#include <string>

#include "toolchains/clang/listing.h"

namespace archmux::clang {

// The exit status of a job that reported an error in the source.
inline constexpr int kSourceErrorStatus = 1;

enum class StageSplit {
  kNone,
  // The backend stage would not reproduce the unsplit job's object, so a cache miss runs the unsplit job.
  kFrontendOnly,
  kBoth,
};

StageSplit get_stage_split(const Command& job, StepKind kind);

// These derive a stage's arguments from those of the job. `bitcode` is the path of the intermediate file.
Strings make_frontend_arguments(Strings arguments, const std::string& bitcode);
Strings make_backend_arguments(const Strings& arguments, const std::string& bitcode);

// Whether `source` names a warning of the backend. A pragma that controls one is not recorded in the bitcode.
bool names_backend_warning(std::string_view source);
Strings enable_all_warnings(Strings arguments);

// Whether the backend stage with these arguments reads no file but its input, whose contents are `bitcode`.
bool is_hermetic(const Strings& backend_arguments, std::string_view bitcode);

// LLVM resolves name collisions with a counter that bitcode does not store. So a backend stage that generates
// a name, as for the string of a `printf` that becomes `puts`, numbers it differently from the unsplit job.
// The first function predicts that from `code`, which is bitcode or source; the second detects it in
// `object`.
bool predict_numbered_names(std::string_view code);
bool has_numbered_names(const std::string& object, std::string_view bitcode);

}  // namespace archmux::clang
