#include "client/process/files.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/mman.h>

#include <array>

namespace archmux {

std::string read_file_or_throw(const std::string& path) {
  auto contents = read_file(path);
  check_syscall(contents ? 0 : -1, "cannot read " + path);
  return std::move(*contents);
}

void write_file(const std::string& path, std::string_view contents, mode_t mode) {
  std::string action = "cannot write " + path;
  Fd file(check_syscall(::open(path.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, mode), action));
  // NFS reports a full disk only on close.
  check_syscall(write_all(file.get(), contents) ? ::close(file.release()) : -1, action);
}

void replace_via_temporary(const std::string& temporary, const std::string& path,
                           const std::function<void()>& write) try {
  write();
  check_syscall(replace_file(temporary, path) ? 0 : -1, "cannot write " + path);
} catch (const std::system_error&) {
  ::unlink(temporary.c_str());
  throw;
}

bool replace_file(const std::string& from, const std::string& to) {
  if (::renameat2(AT_FDCWD, from.c_str(), AT_FDCWD, to.c_str(), RENAME_EXCHANGE) != 0)
    return ::rename(from.c_str(), to.c_str()) == 0;
  ::unlink(from.c_str());
  return true;
}

std::string read_chunk(const Fd& file, size_t max_size) {
  std::string bytes(max_size, '\0');
  bytes.resize(std::max<ssize_t>(::read(file.get(), bytes.data(), max_size), 0));
  return bytes;
}

bool write_all(int fd, std::string_view bytes) {
  while (!bytes.empty()) {
    ssize_t count = ::write(fd, bytes.data(), bytes.size());
    if (count >= 0) {
      bytes.remove_prefix(count);
    } else if (errno == EAGAIN) {
      pollfd writable{fd, POLLOUT, 0};
      ::poll(&writable, 1, -1);
    } else if (errno != EINTR) {
      return false;
    }
  }
  return true;
}

void print_error(std::string_view message) {
  write_all(STDERR_FILENO, std::string("archmux: ").append(message).append("\n"));
}

MappedFile::MappedFile(const std::string& path) {
  std::string action = "cannot read " + path;
  Fd file(check_syscall(::open(path.c_str(), O_RDONLY | O_CLOEXEC), action));
  struct stat info{};
  check_syscall(::fstat(file.get(), &info), action);
  if (info.st_size == 0) return;
  void* start = ::mmap(nullptr, info.st_size, PROT_READ, MAP_PRIVATE | MAP_POPULATE, file.get(), 0);
  check_syscall(start != MAP_FAILED ? 0 : -1, action);
  text_ = {static_cast<const char*>(start), static_cast<size_t>(info.st_size)};
}

MappedFile::~MappedFile() {
  if (!text_.empty()) ::munmap(const_cast<char*>(text_.data()), text_.size());
}

Pipe::Pipe() {
  std::array<int, 2> ends{};
  check_syscall(::pipe2(ends.data(), O_CLOEXEC), "cannot create a pipe");
  read_end = Fd(ends[0]);
  write_end = Fd(ends[1]);
}

}  // namespace archmux
