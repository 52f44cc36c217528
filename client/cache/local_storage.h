// Cache entries in a directory, one file each, written by a rename. A file's modification time is that of its
// last use.
#pragma once

#include <expected>

#include "client/cache/statistics.h"
#include "client/cache/storage.h"
#include "proto/base/fd.h"

namespace archmux::cache {

class LocalStorage final : public Storage {
 public:
  // The entries are in a subdirectory, so that `cache_directory` may contain other files too.
  LocalStorage(const std::string& cache_directory, int64_t size_limit);

  // Finds or creates the subdirectory. Call it first. The error says why the storage cannot be used.
  std::expected<void, std::string> open();
  const std::string& get_directory() const { return directory_; }
  int64_t get_size_limit() const { return size_limit_; }
  CacheStatistics& get_statistics() { return statistics_; }
  // Returns the path of the InFlightLock for `key`.
  std::string get_lock_path(const Digest& key) const;

  // Removes the least recently used entries until at most `max_bytes` are left, and corrects the statistics.
  // Returns the remaining size. Files that archmux did not create stay, and no symlink is followed.
  int64_t trim(int64_t max_bytes);
  bool is_over_limit() const { return statistics_.read()[CacheStatistics::kBytes] > size_limit_; }
  // Returns an invalid descriptor if another process holds the lock.
  Fd try_lock_for_trim() const;

 private:
  std::optional<std::string> get(const Digest& key) override;
  bool put(const Digest& key, std::string entry) override;
  int64_t get_size(const Digest& key) override;
  void record_read(const Digest& key, bool is_intact) override;

  std::string get_entry_path(const Digest& key) const;

  std::string cache_directory_;
  std::string directory_;
  int64_t size_limit_;
  CacheStatistics statistics_;
};

}  // namespace archmux::cache
