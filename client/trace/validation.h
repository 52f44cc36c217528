// Checks that stored dependencies match the current files and environment.
#pragma once

#include <cstdint>

#include "client/process/environment.h"
#include "client/trace/file_digests.h"

namespace archmux::cache {

struct ValidationResult {
  // Messages such as `k.h has changed`. Empty if all dependencies are valid.
  Strings changes;
  // Whether files had to be hashed, and now have fingerprints that avoid this next time.
  bool has_new_fingerprints = false;
};

// Updates the fingerprints in `dependencies`, and stops after finding `max_changes` changes.
ValidationResult validate_dependencies(Dependencies& dependencies, const Environment& environment,
                                       FileDigests& digests, size_t max_changes = 1);

// Returns `directory`/`name`, or `name` if `directory` is `.`.
std::string join_path(const std::string& directory, const std::string& name);

}  // namespace archmux::cache
