// A stat fingerprint is a hash of a file's metadata that changes whenever the file does. It serves only to
// avoid reading the contents.
#pragma once

#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cstdint>
#include <ctime>
#include <initializer_list>

namespace archmux {

// Matches no file, so the contents are always read.
inline constexpr uint64_t kNoFingerprint = 0;

// The fingerprint of a file that is only known to exist. Computed fingerprints are odd.
inline constexpr uint64_t kExistsFingerprint = 2;

inline int64_t to_nanoseconds(timespec time) { return time.tv_sec * 1'000'000'000 + time.tv_nsec; }

// Hashes `parts` into a fingerprint.
inline uint64_t compute_fingerprint(std::initializer_list<uint64_t> parts) {
  uint64_t hash = 0;
  for (uint64_t part : parts) {
    hash = (hash ^ part) * 0x9e3779b97f4a7c15;
    hash ^= hash >> 32;
  }
  return hash | 1;
}

struct StatData {
  uint64_t device = 0;
  uint64_t inode = 0;
  int64_t size = 0;
  timespec modified{};
  timespec changed{};

  static StatData from_stat(const struct stat& info) {
    return {info.st_dev, info.st_ino, info.st_size, info.st_mtim, info.st_ctim};
  }

  uint64_t fingerprint() const {
    return compute_fingerprint({device, inode, static_cast<uint64_t>(size),
                                static_cast<uint64_t>(to_nanoseconds(modified)),
                                static_cast<uint64_t>(to_nanoseconds(changed))});
  }

  // Nanoseconds since the last change. The preloaded library must not call the clock function that it
  // defines.
  int64_t get_age() const {
    timespec now{};
    ::syscall(SYS_clock_gettime, long{CLOCK_REALTIME_COARSE}, &now);
    return to_nanoseconds(now) - to_nanoseconds(changed);
  }

  // Whether pages of the file may still be dirty. A write to a dirty page through mmap updates no time.
  bool may_be_dirty() const {
    constexpr int64_t kWritebackDelay = 60'000'000'000;
    return get_age() < kWritebackDelay;
  }

  // Whether another write within the same tick of the file system's clock could leave the fingerprint
  // unchanged.
  bool is_fresh() const {
    constexpr int64_t kLongestTick = 20'000'000;
    constexpr int64_t kWholeSecondsTick = 2'000'000'000;
    int64_t age = get_age();
    return age > -kLongestTick && age <= (changed.tv_nsec == 0 ? kWholeSecondsTick : 0);
  }
};

}  // namespace archmux
