#include "client/process/file_status.h"

#include <fcntl.h>
#include <linux/fiemap.h>
#include <linux/fs.h>
#include <linux/magic.h>
#include <sys/ioctl.h>
#include <sys/statfs.h>
#include <sys/sysmacros.h>
#include <sys/xattr.h>

#include <array>

#include "client/process/paths.h"
#include "proto/base/read_file.h"

namespace archmux {
namespace {

// STATX_MNT_ID_UNIQUE, which Debian 12's headers lack.
constexpr unsigned kUniqueMountId = 0x4000;
// A larger file is not flushed early, since that would make the compile wait for the disk.
constexpr int64_t kMaxFlushedSize = 1 << 20;

// These set ctime from a clock at each change, which no program can undo.
constexpr uint32_t kClockFileSystems[] = {
    EXT4_SUPER_MAGIC, XFS_SUPER_MAGIC, BTRFS_SUPER_MAGIC, F2FS_SUPER_MAGIC, NFS_SUPER_MAGIC, CEPH_SUPER_MAGIC,
    0xca451a4e,  // bcachefs
    0x2fc12fc1,  // ZFS
    0x0bd00bd0,  // Lustre
    0x47504653,  // GPFS
};
// These cannot change while they are mounted. Their times are whatever the image's author chose.
constexpr uint32_t kImageFileSystems[] = {SQUASHFS_MAGIC, EROFS_SUPER_MAGIC_V1, ISOFS_SUPER_MAGIC};

// Starts writeback, which write-protects the file's pages, so that the next write through mmap updates its
// times.
bool flush_file(int descriptor) {
  return ::sync_file_range(descriptor, 0, 0, SYNC_FILE_RANGE_WAIT_BEFORE | SYNC_FILE_RANGE_WRITE) == 0;
}

// overlayfs does not forward sync_file_range to its layers. Returns false for a diskless layer (tmpfs).
bool flush_overlay_file(int descriptor) {
  fiemap request{.fm_length = 1, .fm_flags = FIEMAP_FLAG_SYNC};
  return ::ioctl(descriptor, FS_IOC_FIEMAP, &request) == 0;
}

}  // namespace

std::optional<FileStatus> FileStatus::read(int directory, const std::string& name, bool follow_symlinks) {
  constexpr unsigned kFields =
      STATX_TYPE | STATX_MODE | STATX_INO | STATX_SIZE | STATX_MTIME | STATX_CTIME | kUniqueMountId;
  struct statx info;
  int flags = AT_STATX_FORCE_SYNC | AT_EMPTY_PATH | (follow_symlinks ? 0 : AT_SYMLINK_NOFOLLOW);
  if (::statx(directory, name.c_str(), flags, kFields, &info) != 0) return std::nullopt;
  return FileStatus{{makedev(info.stx_dev_major, info.stx_dev_minor),
                     info.stx_ino,
                     static_cast<int64_t>(info.stx_size),
                     {info.stx_mtime.tv_sec, info.stx_mtime.tv_nsec},
                     {info.stx_ctime.tv_sec, info.stx_ctime.tv_nsec}},
                    info.stx_mode,
                    (info.stx_mask & kUniqueMountId) != 0 ? info.stx_mnt_id : 0};
}

uint64_t FileStatus::get_mount_fingerprint() const {
  if (mount_id == 0) return kNoFingerprint;
  static const std::string boot_id = read_file("/proc/sys/kernel/random/boot_id").value_or("");
  return boot_id.empty() ? kNoFingerprint
                         : compute_fingerprint({fingerprint(), mount_id, compute_stable_hash(boot_id)});
}

bool FileStatus::matches(uint64_t trusted_fingerprint) const {
  return trusted_fingerprint != kNoFingerprint &&
         (trusted_fingerprint == fingerprint() || trusted_fingerprint == get_mount_fingerprint());
}

uint64_t FileStatus::get_trusted_fingerprint(int descriptor) const {
  struct statfs file_system{};
  bool is_directory = S_ISDIR(mode);
  if (is_fresh() || (!is_directory && size > kMaxFlushedSize && may_be_dirty()) ||
      ::fstatfs(descriptor, &file_system) != 0)
    return kNoFingerprint;
  auto type = static_cast<uint32_t>(file_system.f_type);
  // A ctime with no nanoseconds did not come from a clock, so another image may have the same stat data.
  bool has_fixed_time = changed.tv_nsec == 0;
  if (contains(kImageFileSystems, type)) return get_mount_fingerprint();
  if (type == OVERLAYFS_SUPER_MAGIC) {
    // A merged directory has the stat data of its top layer alone.
    if (is_directory || (!flush_overlay_file(descriptor) && !has_fixed_time)) return kNoFingerprint;
    // The layer may be an image, which has no separate ctime.
    has_fixed_time |= to_nanoseconds(changed) == to_nanoseconds(modified);
  } else if (is_directory ? !contains(kClockFileSystems, type) && type != TMPFS_MAGIC
                          : !contains(kClockFileSystems, type) || !flush_file(descriptor)) {
    return kNoFingerprint;
  }
  return has_fixed_time ? get_mount_fingerprint() : fingerprint();
}

std::optional<struct stat> get_lstat(const std::string& path) {
  struct stat info{};
  return ::lstat(path.c_str(), &info) == 0 ? std::optional(info) : std::nullopt;
}

bool is_pipe(const std::string& path) {
  struct stat info{};
  return ::stat(path.c_str(), &info) == 0 && (S_ISFIFO(info.st_mode) || S_ISSOCK(info.st_mode));
}

bool is_same_file(const struct stat& first, const struct stat& second) {
  return first.st_dev == second.st_dev && first.st_ino == second.st_ino;
}

bool is_stdout_same_as_stderr() {
  struct stat out{};
  struct stat err{};
  return ::fstat(STDOUT_FILENO, &out) == 0 && ::fstat(STDERR_FILENO, &err) == 0 && is_same_file(out, err);
}

mode_t get_new_file_mode(mode_t requested_mode) {
  mode_t mask = ::umask(0);
  ::umask(mask);
  return requested_mode & ~mask;
}

bool is_replaceable(const std::string& path) {
  if (path == "-" || path.ends_with('/') ||
      ::access((get_parent_directory(path) + "/").c_str(), W_OK | X_OK) != 0)
    return false;
  auto info = get_lstat(path);
  if (!info) return errno == ENOENT;
  return S_ISREG(info->st_mode) && info->st_nlink == 1 && info->st_uid == ::geteuid() &&
         ::access(path.c_str(), W_OK) == 0;
}

bool must_keep_inode(const std::string& path) {
  auto info = get_lstat(path);
  if (!info) return false;
  if (info->st_size == 0 || info->st_gid != ::getegid()) return true;
  std::array<char, 1024> names{};
  ssize_t size = ::llistxattr(path.c_str(), names.data(), names.size());
  // SELinux labels every file.
  return size > 0 &&
         std::ranges::any_of(split({names.data(), static_cast<size_t>(size)}, '\0'),
                             [](std::string_view name) { return !name.starts_with("security."); });
}

}  // namespace archmux
