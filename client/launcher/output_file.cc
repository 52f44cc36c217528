#include "client/launcher/output_file.h"

#include <fcntl.h>
#include <sys/sendfile.h>

#include <algorithm>
#include <array>
#include <filesystem>

#include "client/process/files.h"
#include "proto/base/stat_fingerprint.h"

namespace archmux {
namespace {

// A copy made beside the output gets the group and the ACL that its directory gives to new files.
void copy_as_new(const std::string& from, const std::string& to) {
  std::string action = "cannot write " + to;
  Fd source(check_syscall(::open(from.c_str(), O_RDONLY | O_CLOEXEC), action));
  Fd copy(check_syscall(::open(to.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, DEFFILEMODE), action));
  while (check_syscall(::sendfile(copy.get(), source.get(), nullptr, size_t{1} << 30), action) > 0) {
  }
  struct stat info{};
  ::fstat(source.get(), &info);
  if ((info.st_mode & ALLPERMS) != get_new_file_mode()) ::fchmod(copy.get(), info.st_mode & ALLPERMS);
  check_syscall(::close(copy.release()), action);
}

}  // namespace

OutputFile::OutputFile(OutputLocation location, std::string_view unique_name)
    : path_(std::move(location.path)),
      written_path_(std::move(location.written_path)),
      temporary_path_(get_parent_directory(path_).append("/.").append(unique_name)),
      is_report_(location.is_report) {
  if (is_staged()) {
    std::filesystem::create_directory(get_parent_directory(written_path_));
    // A dummy of the old file shows what the tool does to one: it keeps its mode, or removes it on failure.
    if (auto old = get_lstat(path_)) {
      write_file(written_path_, old->st_size != 0 ? "old" : "");
      ::chmod(written_path_.c_str(), old->st_mode & ALLPERMS);
      std::array<timespec, 2> epoch_times{};
      ::utimensat(AT_FDCWD, written_path_.c_str(), epoch_times.data(), 0);
    }
  }
  initial_info_ = get_lstat(written_path_);
}

OutputFile::~OutputFile() {
  if (is_pending_ && !is_staged()) discard(true);
}

bool OutputFile::is_modified() const {
  auto now = get_lstat(written_path_);
  if (!now || !initial_info_) return now || initial_info_;
  return !is_same_file(*now, *initial_info_) || now->st_size != initial_info_->st_size ||
         to_nanoseconds(now->st_mtim) != to_nanoseconds(initial_info_->st_mtim);
}

Strings OutputFile::list_side_files() const {
  Strings paths;
  if (!is_staged()) return paths;
  for (const auto& entry : std::filesystem::directory_iterator(get_parent_directory(written_path_))) {
    if (entry.path() != written_path_) paths.push_back(entry.path());
  }
  return paths;
}

void OutputFile::remove_side_files() const {
  for (const std::string& path : list_side_files()) std::filesystem::remove_all(path);
}

void OutputFile::publish() {
  is_pending_ = false;
  if (!is_staged() || !is_modified()) return;
  if (!get_lstat(written_path_)) return discard(false);
  if (must_keep_inode(path_) && initial_info_ && get_lstat(written_path_)->st_mode == initial_info_->st_mode)
    return write_file(path_, MappedFile(written_path_).text());
  replace_via_temporary(temporary_path_, path_, [&] { copy_as_new(written_path_, temporary_path_); });
}

void OutputFile::discard(bool was_killed) {
  is_pending_ = false;
  if ((is_staged() || was_killed) && is_modified()) ::unlink(path_.c_str());
}

}  // namespace archmux
