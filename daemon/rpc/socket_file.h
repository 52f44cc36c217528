#pragma once

#include <stdexcept>
#include <string>

#include "proto/base/fd.h"

namespace archmux {

// A listening socket with exclusive use of its path. A lock file next to it distinguishes a running daemon's
// socket from a stale one.
class SocketFile {
 public:
  struct PathInUse : std::runtime_error {
    using std::runtime_error::runtime_error;
  };

  // Uses the socket that systemd passes, if any. An empty `path` selects the user's default socket.
  explicit SocketFile(std::string path);
  SocketFile(const SocketFile&) = delete;
  SocketFile& operator=(const SocketFile&) = delete;
  ~SocketFile() { release_path(); }

  const std::string& get_path() const { return path_; }
  bool is_socket_activated() const { return inode_ == 0; }
  Fd release_listener() { return std::move(listener_); }
  // Whether the path no longer refers to this socket.
  bool is_unlinked() const;
  // Binds a new socket to the path. Throws on failure: `PathInUse` if another daemon listens there.
  void claim_path();
  // Unlinks and unlocks the path, so that the next daemon can start immediately.
  void release_path();

 private:
  std::string path_;
  Fd lock_;
  Fd listener_;
  ino_t inode_ = 0;
  bool is_user_socket_ = false;
};

}  // namespace archmux
