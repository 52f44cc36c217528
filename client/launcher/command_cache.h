// The cache entry of a whole command. A hit needs no dry run, no preprocessor and no daemon.
#pragma once

#include "client/cache/cache.h"

namespace archmux {

class CommandCache {
 public:
  // `cache` and `command` must outlive this object.
  CommandCache(cache::Cache& cache, const Command& command, const Settings& settings);

  cache::Cache& get_cache() const { return cache_; }
  const Command& get_command() const { return command_; }
  const cache::Digest& get_key() const { return key_; }

  // Looks in the local tier, and then in the shared one.
  std::optional<cache::Hit> find() const;
  // Whether the compiler could have written all of `paths`. A shared result must name no other file.
  bool may_write(const Strings& paths) const;

  // Stores `result` if its dependencies are unchanged, and `record` in any case. Returns why the result was
  // not stored, or NO_REASON.
  Reason store(OrReason<cache::Dependencies> dependencies, const cache::Result& result,
               cache::MissRecord record = {}) const;
  // Stores a successful run of the plain compiler, whose outputs are the files that it left.
  OrReason<cache::Hit> store_run(const cache::TracedRun& run, cache::FileScope scope) const;

  std::optional<cache::MissRecord> find_miss_record() const;
  // Returns the record of the last compile of `source`, by any command.
  static std::optional<cache::MissRecord> find_miss_record(cache::Cache& cache, const std::string& source);

 private:
  // Includes the contents of response files.
  const Strings& get_arguments() const;
  bool is_shared() const;

  cache::Cache& cache_;
  const Command& command_;
  std::string working_directory_;
  cache::Digest key_;
  mutable std::optional<Strings> arguments_;
};

}  // namespace archmux
