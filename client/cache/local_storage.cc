#include "client/cache/local_storage.h"

#include <sys/file.h>

#include <filesystem>

#include "client/cache/storage_layout.h"
#include "client/process/files.h"
#include "proto/base/stat_fingerprint.h"

namespace archmux::cache {
namespace {

namespace fs = std::filesystem;

constexpr int64_t kBlockSize = 4096;
// Covers coarse timestamps, and hosts that share a directory and date its files by their own clocks.
constexpr int64_t kClockToleranceNs = 10'000'000'000;

int64_t round_to_blocks(int64_t size) { return (size + kBlockSize - 1) / kBlockSize * kBlockSize; }

// False for a symlink to a directory.
bool is_real_directory(const std::string& path) {
  auto info = get_lstat(path);
  return info && S_ISDIR(info->st_mode);
}

// A killed step leaves its lock file behind. Removing one that is in use costs only a repeated step.
void remove_lock_file(const std::string& path) {
  auto info = get_lstat(path);
  if (info && S_ISREG(info->st_mode) && info->st_size == 0) ::unlink(path.c_str());
}

// Returns the current time in nanoseconds by the clock that dates files in `directory`: on NFS, the server's.
int64_t read_file_system_time(const std::string& directory) {
  struct stat info{};
  if (::utimensat(AT_FDCWD, directory.c_str(), nullptr, 0) != 0 || ::stat(directory.c_str(), &info) != 0)
    ::clock_gettime(CLOCK_REALTIME, &info.st_mtim);
  return to_nanoseconds(info.st_mtim);
}

}  // namespace

LocalStorage::LocalStorage(const std::string& cache_directory, int64_t size_limit)
    : cache_directory_(cache_directory),
      directory_(cache_directory + "/store"),
      size_limit_(size_limit),
      statistics_(directory_) {}

std::expected<void, std::string> LocalStorage::open() {
  auto directory = open_store_directory(cache_directory_);
  if (!directory) return std::unexpected(directory.error());
  directory_ = std::move(*directory);
  statistics_ = CacheStatistics(directory_);
  return {};
}

std::string LocalStorage::get_entry_path(const Digest& key) const {
  return directory_ + "/" + to_hex(key).insert(2, "/");
}

std::string LocalStorage::get_lock_path(const Digest& key) const {
  return directory_ + "/" + to_hex(key).append(kInFlightLockSuffix);
}

std::optional<std::string> LocalStorage::get(const Digest& key) { return read_file(get_entry_path(key)); }

int64_t LocalStorage::get_size(const Digest& key) {
  auto info = get_lstat(get_entry_path(key));
  return info ? info->st_size : 0;
}

void LocalStorage::record_read(const Digest& key, bool is_intact) {
  std::string path = get_entry_path(key);
  if (is_intact) {
    ::utimensat(AT_FDCWD, path.c_str(), nullptr, AT_SYMLINK_NOFOLLOW);
    return;
  }
  statistics_.add("damaged");
  // `path` is named after a key that archmux computed, so a regular file there is an entry, whatever it
  // contains.
  auto info = get_lstat(path);
  if (info && S_ISREG(info->st_mode) && is_real_directory(get_parent_directory(path)) &&
      ::unlink(path.c_str()) == 0)
    statistics_.add(CacheStatistics::kBytes, -round_to_blocks(info->st_size));
}

bool LocalStorage::put(const Digest& key, std::string entry) {
  std::string path = get_entry_path(key);
  std::string temporary = path + ".XXXXXX";
  ::mkdir(get_parent_directory(path).c_str(), S_IRWXU);
  auto old = get_lstat(path);
  if (!is_real_directory(get_parent_directory(path)) || (old && !S_ISREG(old->st_mode))) return false;
  Fd file(::mkostemp(temporary.data(), O_CLOEXEC));
  if (!file) return false;
  if (!write_all(file.get(), entry) || ::close(file.release()) != 0 || !replace_file(temporary, path)) {
    ::unlink(temporary.c_str());
    return false;
  }
  statistics_.add(CacheStatistics::kBytes,
                  round_to_blocks(std::ssize(entry)) - (old ? round_to_blocks(old->st_size) : 0));
  return true;
}

Fd LocalStorage::try_lock_for_trim() const {
  Fd lock(open_private_file(fs::path(directory_) / kTrimLockName));
  return lock && (::flock(lock.get(), LOCK_EX | LOCK_NB) == 0 || errno != EWOULDBLOCK) ? std::move(lock)
                                                                                       : Fd();
}

int64_t LocalStorage::trim(int64_t max_bytes) {
  struct File {
    int64_t last_use;
    int64_t size;
    std::string name;
  };
  int64_t counted_size = statistics_.read()[CacheStatistics::kBytes];
  std::vector<File> files;
  int64_t size = 0;
  std::error_code ignored;
  for (const fs::path& shard : fs::directory_iterator(directory_, ignored)) {
    std::string_view name = get_base_name(shard.native());
    if (is_in_flight_lock_name(name)) remove_lock_file(shard);
    if (!is_shard_name(name) || !is_real_directory(shard)) continue;
    for (const fs::path& path : fs::directory_iterator(shard, ignored)) {
      auto info = is_entry_name(get_base_name(path.native())) ? get_lstat(path) : std::nullopt;
      if (!info || !S_ISREG(info->st_mode)) continue;
      files.push_back({to_nanoseconds(info->st_mtim), round_to_blocks(info->st_size),
                       path.native().substr(directory_.size())});
      size += files.back().size;
    }
  }
  if (size > max_bytes) {
    // Each use resets an entry's time, so one with a future time is unused since the clock was corrected.
    int64_t latest_valid_time = read_file_system_time(directory_) + kClockToleranceNs;
    std::ranges::sort(files, {}, [&](const File& file) {
      return std::pair(file.last_use <= latest_valid_time, file.last_use);
    });
  }
  for (const File& file : files) {
    if (size <= max_bytes && max_bytes != 0) break;
    // Other content-addressed stores use the same names. Their files do not count towards the size.
    std::string path = directory_ + file.name;
    if (!has_entry_signature(path) || ::unlink(path.c_str()) == 0) size -= file.size;
  }
  // Two concurrent scans would both apply this correction, and the next scan undoes the excess.
  statistics_.add(CacheStatistics::kBytes, size - counted_size);
  statistics_.save();
  return size;
}

}  // namespace archmux::cache
