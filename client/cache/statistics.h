// The cache's counters. They are stored in its directory, so they are copied with it and need no daemon. A
// writer updates the first shard file that is unlocked, so it never blocks.
#pragma once

#include <cstdint>
#include <map>
#include <string>

namespace archmux::cache {

class CacheStatistics {
 public:
  using Counts = std::map<std::string, int64_t>;

  // The disk usage of all entries.
  static constexpr const char* kBytes = "bytes";
  // Hits that have not been reported to a daemon yet.
  static constexpr const char* kUnreported = "unreported";

  // Followed by the shard's index.
  static constexpr const char* kFilePrefix = "tally.";

  explicit CacheStatistics(std::string directory) : directory_(std::move(directory)) {}

  void add(const std::string& name, int64_t amount = 1) { unsaved_[name] += amount; }
  // Counts are lost if the directory cannot be written.
  void save();
  Counts read() const;
  // Returns the counter `name` and resets it to 0. Concurrent callers never get the same increment.
  int64_t take(const std::string& name) const;

 private:
  std::string get_shard_path(int shard) const {
    return directory_ + "/" + kFilePrefix + std::to_string(shard);
  }

  std::string directory_;
  Counts unsaved_;
};

}  // namespace archmux::cache
