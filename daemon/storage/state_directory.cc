#include "daemon/storage/state_directory.h"

#include <linux/magic.h>
#include <sys/utsname.h>
#include <sys/vfs.h>

#include <array>
#include <filesystem>

#include "proto/base/read_file.h"
#include "proto/base/strings.h"

namespace archmux {
namespace {

// Cloned images share a machine id, and unconfigured hosts share a name.
std::string get_host_id() {
  utsname system{};
  ::uname(&system);
  return replace_all(escape_unprintable(system.nodename), "/", "_") + "-" +
         std::to_string(compute_stable_hash(read_file("/etc/machine-id").value_or("")) % 1'000'000);
}

bool is_on_local_file_system(const Fd& file) {
  constexpr uint32_t kZfsMagic = 0x2fc12fc1;
  constexpr std::array<uint32_t, 7> kLocalTypes{EXT4_SUPER_MAGIC, XFS_SUPER_MAGIC,  BTRFS_SUPER_MAGIC,
                                                kZfsMagic,        F2FS_SUPER_MAGIC, OVERLAYFS_SUPER_MAGIC,
                                                TMPFS_MAGIC};
  struct statfs info{};
  return ::fstatfs(file.get(), &info) == 0 && contains(kLocalTypes, static_cast<uint32_t>(info.f_type));
}

// Unlike flock, this kind of lock also conflicts between an NFS server and its clients.
// Returns false only for a conflict, and not where the file system has no locks.
bool try_lock(const Fd& file, short type) {
  struct flock lock{.l_type = type, .l_whence = SEEK_SET};
  return ::fcntl(file.get(), F_OFD_SETLK, &lock) == 0 || (errno != EAGAIN && errno != EACCES);
}

}  // namespace

StateDirectory::StateDirectory(const std::string& root) : path_(root) {
  std::error_code ignored;
  std::filesystem::create_directories(root, ignored);
  std::string owner_path = root + "/host";
  owner_file_ = Fd(::open(owner_path.c_str(), O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, S_IRUSR | S_IWUSR));
  bool is_first_host = static_cast<bool>(owner_file_);
  if (!is_first_host) owner_file_ = Fd(open_private_file(owner_path));
  // The databases report an unusable directory themselves.
  if (!owner_file_) return;
  std::string host_id = get_host_id();
  // On a local disk, another name that no daemon uses now is this host's old one, or an earlier container's.
  bool is_owner = is_first_host || (is_on_local_file_system(owner_file_) && try_lock(owner_file_, F_WRLCK));
  if (is_owner && read_file(owner_path) != host_id && ::ftruncate(owner_file_.get(), 0) == 0) {
    // After a failed write the name matches no host, which is safe.
    std::ignore = ::write(owner_file_.get(), host_id.data(), host_id.size());
  }
  try_lock(owner_file_, F_RDLCK);
  if (is_owner || read_file(owner_path) == host_id) return;
  owner_file_.reset();
  path_ = root + "/hosts/" + host_id;
}

}  // namespace archmux
