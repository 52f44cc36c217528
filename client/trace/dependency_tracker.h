// Collects and validates dependencies against the caller's environment, reading each version of a file once.
#pragma once

#include "client/trace/trace_analysis.h"
#include "client/trace/validation.h"

namespace archmux::cache {

class DependencyTracker {
 public:
  DependencyTracker(Environment environment, FileDigests::Memo memo)
      : environment_(std::move(environment)), digests_(std::move(memo)) {}

  const Environment& get_environment() const { return environment_; }

  DependencyCollector make_collector() { return {digests_, environment_}; }
  // Returns the dependencies of a successful `run`, including the environment `variables`. Fails if it wrote
  // a file other than the outputs of `scope`.
  OrReason<Dependencies> collect(const TracedRun& run, const FileScope& scope, const Strings& variables = {});
  OrReason<Dependencies> merge(const Dependencies& first, const Dependencies& second);
  ValidationResult validate(Dependencies& dependencies, size_t max_changes = 1) {
    return validate_dependencies(dependencies, environment_, digests_, max_changes);
  }
  // Takes over the digests in `dependencies`, so that steps which start later need not read those files.
  void import_digests(const Dependencies& dependencies) { digests_.import_digests(dependencies); }

 private:
  Environment environment_;
  FileDigests digests_;
};

// Whether `dependencies` has a digest of every environment variable, secrets included, as a script's has.
bool depends_on_all_variables(const Dependencies& dependencies);

}  // namespace archmux::cache
