// The CPU time and peak memory of past steps, from which those of new steps are predicted. Keys are hashes,
// so no path is stored, and each user has separate entries.
#pragma once

#include <sys/types.h>

#include <array>
#include <boost/unordered/unordered_flat_map.hpp>
#include <set>
#include <string>

#include "daemon/storage/database.h"
#include "proto/wire.pb.h"
#include "scheduler/scheduler.h"

namespace archmux {

class History {
 public:
  struct Subject {
    uid_t user = 0;
    std::string directory;
    std::string source;
    std::string output;  // Only for the journal.
  };

  struct Estimate {
    Duration time;
    Bytes memory;
  };

  // Above `capacity` entries, a tenth is evicted: the oldest entries of the users who have the most.
  explicit History(const std::string& path, size_t capacity = 100'000);

  // Uses the first entry that exists: for this exact step; for its source with any architecture and build
  // directory; for the user's steps of this kind. Otherwise returns a conservative default.
  Estimate predict_usage(const Subject& subject, const Step& step) const;
  void record_usage(const Subject& subject, const Step& step, Estimate measured);
  // Records that the running `step` needs at least `memory`. This also applies to its source's other
  // architectures.
  void raise_memory_estimate(const Subject& subject, const Step& step, Bytes memory);
  void save();

 private:
  // The user of an entry from format 1, until the entry is next updated.
  static constexpr uid_t kUnknownUser = -1;

  struct Entry {
    uid_t user = kUnknownUser;
    int64_t sequence = 0;
    Estimate average{};
    Bytes memory_deviation = 0;  // The mean absolute deviation. Only at level kKind.
  };
  enum Level { kStep, kFile, kKind, kLevels };

  static std::array<uint64_t, kLevels> compute_keys(const Subject& subject, const Step& step);
  // Marks the entry for `key` as the most recently used, creating it from `initial` if necessary. Returns
  // null if it belongs to another user, since the hash does not resist forgery.
  Entry* touch_entry(uid_t user, uint64_t key, Estimate initial);
  void evict_entries();

  Database database_;
  size_t capacity_;
  boost::unordered_flat_map<uint64_t, Entry> entries_;
  std::set<uint64_t> unsaved_;
  int64_t last_sequence_ = 0;
};

}  // namespace archmux
