// Turns the steps of clang's plan into jobs, and a compile job into its two stages.
#pragma once

#include "toolchains/clang/listing.h"
#include "toolchains/job.h"

namespace archmux::clang {

Job make_job(const Listing& listing, const Step& step, unsigned slot_count);

// `job` has a `bitcode_path`, and its first output is its object. The frontend stage writes the bitcode
// instead.
Job make_frontend_job(Job job);
// The backend stage compiles the bitcode to that object. With `has_all_warnings`, it prints every warning
// that a pragma in the source could have enabled.
Job make_backend_job(Job job, bool has_all_warnings);

// Returns the caller's files that the compile jobs read.
Strings list_sources(const Listing& listing);
std::vector<OutputLocation> list_outputs(const Listing& listing, const Step& step);

}  // namespace archmux::clang
