#include "daemon/rpc/socket_file.h"

#include <sys/file.h>
#include <sys/stat.h>
#include <systemd/sd-daemon.h>

#include <filesystem>
#include <stdexcept>

#include "proto/endpoint.h"

namespace archmux {

SocketFile::SocketFile(std::string path) : path_(std::move(path)) {
  if (int count = ::sd_listen_fds(1); count > 0) {
    if (count != 1 || ::sd_is_socket_unix(SD_LISTEN_FDS_START, SOCK_STREAM, 1, nullptr, 0) <= 0)
      throw std::runtime_error("systemd must pass one listening Unix stream socket");
    listener_ = Fd(SD_LISTEN_FDS_START);
    sockaddr_un passed{};
    socklen_t size = sizeof passed - 1;
    ::getsockname(listener_.get(), reinterpret_cast<sockaddr*>(&passed), &size);
    path_ = passed.sun_path;
    return;
  }
  if (path_.empty()) path_ = get_user_socket();
  is_user_socket_ = is_user_socket(path_);
  claim_path();
}

bool SocketFile::is_unlinked() const {
  struct stat info{};
  return !is_socket_activated() && (::lstat(path_.c_str(), &info) != 0 || info.st_ino != inode_);
}

void SocketFile::claim_path() {
  // Recreates the directory as a side effect.
  if (is_user_socket_) get_user_socket();
  lock_.reset();
  // The socket is renamed to its final path only once it listens, so that a client that sees the path can
  // connect.
  std::string temporary_path = path_ + "~";
  make_socket_address(temporary_path);  // Rejects an overlong path before any file is created.
  std::string lock_path = path_ + ".lock";
  lock_ = Fd(check_syscall(open_private_file(lock_path), "cannot create " + lock_path));
  if (::flock(lock_.get(), LOCK_EX | LOCK_NB) != 0) throw PathInUse("another daemon serves " + path_);
  // systemd holds no lock, and its socket may be waiting to activate a daemon.
  Fd probe(::socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
  sockaddr_un address = make_socket_address(path_);
  if (probe && ::connect(probe.get(), reinterpret_cast<sockaddr*>(&address), sizeof address) == 0)
    throw PathInUse("another daemon serves " + path_);
  for (const std::string& stale : {path_, temporary_path}) {
    if (std::filesystem::is_socket(std::filesystem::symlink_status(stale))) ::unlink(stale.c_str());
  }
  if (std::filesystem::exists(std::filesystem::symlink_status(path_)))
    throw std::runtime_error("cannot listen on " + path_ + ": the path exists and is not a socket");

  listener_ = listen_on(temporary_path);
  // The directory's permissions control who may connect.
  check_syscall(::chmod(temporary_path.c_str(), DEFFILEMODE), "cannot set the permissions of " + path_);

  struct stat created{};
  ::lstat(temporary_path.c_str(), &created);
  inode_ = created.st_ino;
  check_syscall(::rename(temporary_path.c_str(), path_.c_str()), "cannot listen on " + path_);
}

void SocketFile::release_path() {
  // systemd may have replaced the socket meanwhile.
  if (lock_ && !is_unlinked()) ::unlink(path_.c_str());
  lock_.reset();
}

}  // namespace archmux
