// Splits a tool's standard error into complete diagnostics. Supports EDG (cudafe++, cicc), gcc, clang, ptxas
// and nvlink.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace archmux {

struct DiagnosticFragment {
  enum class Kind {
    kDiagnostic,  // A message with its context, excerpt and notes.
    kTrailer,     // A remark or count that follows diagnostics.
    kOther,       // Never merged.
  };
  Kind kind;
  std::string_view text;
};

// The returned fragments' texts, concatenated, equal `output`.
std::vector<DiagnosticFragment> split_diagnostics(std::string_view output);

// Whether `output` comes from a gcc or clang driver whose compiler process received SIGKILL.
bool reports_killed_child(std::string_view output);

// Whether `output` reports that a tool crashed, ran out of memory or could not be loaded.
bool reports_crash(std::string_view output);

// Whether `output` reports that a tool ran out of disk space, file descriptors, processes or argument space.
bool reports_resource_exhaustion(std::string_view output);

// Returns `output` without the lines in which `ptxas -v` reports its own run time.
std::string remove_timings(std::string_view output);

}  // namespace archmux
