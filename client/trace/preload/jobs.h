// The variables that control archmux-jobs.so, which is preloaded into clang's driver and intercepts its jobs.
#pragma once

namespace archmux {

// The path of a file to which each job is appended in `-###` format, in place of running. Temporary files are
// not removed. If the order of the jobs depends on timing, a line is added that fails to parse.
inline constexpr const char* kJobListVariable = "ARCHMUX_JOB_LIST";

// The result to report for each job, separated by spaces: an exit status, or a negated signal number.
inline constexpr const char* kJobStatusesVariable = "ARCHMUX_JOB_STATUSES";

// The path of a file that the driver must not remove.
inline constexpr const char* kKeptFileVariable = "ARCHMUX_KEPT_FILE";

}  // namespace archmux
