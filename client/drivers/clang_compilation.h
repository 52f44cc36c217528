#pragma once

#include "client/drivers/compilation.h"
#include "toolchains/clang/listing.h"

namespace archmux {

// Makes a clang driver that runs with `environment` start archmux-jobs.so's stubs in place of its jobs, in
// serial order. Returns false if the library is missing.
bool intercept_jobs(Environment& environment);

std::unique_ptr<Compilation> make_clang_compilation(const DryRun& dry_run, clang::Listing listing,
                                                    Command driver_command);

}  // namespace archmux
