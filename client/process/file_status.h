// A file's stat data: when it proves that the file is unchanged, and whether the file may be replaced.
#pragma once

#include <optional>
#include <string>

#include "proto/base/stat_fingerprint.h"

namespace archmux {

struct FileStatus : StatData {
  mode_t mode = 0;
  // Zero unless the kernel has mount ids that it never reuses, as Linux 6.8 has.
  uint64_t mount_id = 0;

  // Bypasses NFS's attribute cache. An empty `name` selects `directory` itself. Returns nullopt on failure.
  static std::optional<FileStatus> read(int directory, const std::string& name, bool follow_symlinks = false);

  // Like `fingerprint`, but differs for each mount. Returns kNoFingerprint if `mount_id` is 0.
  uint64_t get_mount_fingerprint() const;
  // Whether `trusted_fingerprint`, from `get_trusted_fingerprint`, identifies this version of the file.
  bool matches(uint64_t trusted_fingerprint) const;
  // Returns a fingerprint that no later version of the open file or directory `descriptor` can have, or
  // kNoFingerprint if the file system gives no such guarantee. Call this before reading the contents.
  uint64_t get_trusted_fingerprint(int descriptor) const;
};

// Returns nullopt if lstat fails.
std::optional<struct stat> get_lstat(const std::string& path);
// Whether `path` resolves to a FIFO or a socket.
bool is_pipe(const std::string& path);
bool is_same_file(const struct stat& first, const struct stat& second);

// Whether standard output and standard error refer to the same file.
bool is_stdout_same_as_stderr();
// Returns `requested_mode` with the umask applied.
mode_t get_new_file_mode(mode_t requested_mode = DEFFILEMODE);
// Whether renaming a file over `path` is equivalent to writing to `path`.
bool is_replaceable(const std::string& path);
// Whether the existing file at `path` must be written in place: it is empty, as a temporary file that the
// caller holds open is, or it has a group or extended attributes that a new file would lack.
bool must_keep_inode(const std::string& path);

}  // namespace archmux
