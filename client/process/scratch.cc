#include "client/process/scratch.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/statvfs.h>

#include <filesystem>

#include "client/process/files.h"

namespace archmux {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kRandomSuffix = "XXXXXX";
constexpr const char* kLockFileName = "/lock";

std::string get_scratch_prefix() { return "archmux-" + std::to_string(::geteuid()) + "-"; }

void remove_tree(const fs::path& path) {
  std::error_code ignored;
  fs::remove_all(path, ignored);
}

// The marker proves that archmux created `directory`. It repeats the name, so a renamed copy has none.
std::string get_marker_path(const fs::path& directory) {
  return directory / directory.filename().concat(".scratch");
}

bool is_abandoned(const std::string& directory) {
  auto info = get_lstat(directory);
  if (!info || !S_ISDIR(info->st_mode) || info->st_uid != ::geteuid() ||
      !get_lstat(get_marker_path(directory)))
    return false;
  Fd lock(::open((directory + kLockFileName).c_str(), O_RDWR | O_CLOEXEC | O_NOFOLLOW));
  // The lock is created before the marker, so it is missing only once the removal has begun.
  return lock ? ::flock(lock.get(), LOCK_EX | LOCK_NB) == 0 : errno == ENOENT;
}

// Removes the marker last, so that a later launcher can finish a removal that was killed.
void remove_scratch_directory(const std::string& directory) {
  std::string marker = get_marker_path(directory);
  std::error_code error;
  for (fs::directory_iterator entry(directory, error); !error && entry != fs::directory_iterator();
       entry.increment(error)) {
    if (entry->path() != marker) remove_tree(*entry);
  }
  remove_tree(directory);
}

}  // namespace

bool is_nearly_full(const std::string& directory) {
  constexpr uint64_t kMinFreeBytes = uint64_t{16} << 20;
  constexpr uint64_t kMinFreeInodes = 64;
  struct statvfs disk{};
  return ::statvfs(directory.c_str(), &disk) != 0 ||
         (disk.f_blocks != 0 && disk.f_bavail * disk.f_frsize < kMinFreeBytes) ||
         (disk.f_files != 0 && disk.f_favail < kMinFreeInodes);
}

ScratchDirectory::ScratchDirectory(const std::string& parent)
    : parent_(parent), path_((fs::path(parent) / get_scratch_prefix()).string().append(kRandomSuffix)) {
  std::string action = "cannot create a directory in " + parent;
  check_syscall(::mkdtemp(path_.data()) != nullptr ? 0 : -1, action);
  // The lock file is renamed only after it is locked, so that `is_abandoned` never finds it unlocked.
  std::string temporary_lock_path = path_ + kLockFileName + ".new";
  lock_ = Fd(open_private_file(temporary_lock_path));
  if (lock_) ::flock(lock_.get(), LOCK_EX | LOCK_NB);
  if (::rename(temporary_lock_path.c_str(), (path_ + kLockFileName).c_str()) != 0 ||
      !Fd(open_private_file(get_marker_path(path_)))) {
    int error = errno;
    remove_tree(path_);
    throw std::system_error(error, std::generic_category(), action);
  }
}

ScratchDirectory::~ScratchDirectory() {
  // NFS cannot remove a directory that contains an open file.
  lock_.reset();
  remove_scratch_directory(path_);
}

bool ScratchDirectory::exists() const { return get_lstat(path_ + kLockFileName).has_value(); }

bool ScratchDirectory::is_unusable() const { return !exists() || is_nearly_full(path_); }

void ScratchDirectory::clear() const {
  for (const auto& entry : fs::directory_iterator(path_)) {
    if (entry.path() != path_ + kLockFileName && entry.path() != get_marker_path(path_)) remove_tree(entry);
  }
}

void ScratchDirectory::remove_abandoned() const {
  std::string prefix = get_scratch_prefix();
  std::error_code error;
  for (const auto& entry : fs::directory_iterator(parent_, error)) {
    std::string_view name = get_base_name(entry.path().native());
    if (name.starts_with(prefix) && name.size() == prefix.size() + kRandomSuffix.size() &&
        name != get_base_name(path_) && is_abandoned(entry.path()))
      remove_scratch_directory(entry.path());
  }
}

}  // namespace archmux
