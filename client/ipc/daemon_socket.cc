#include "client/ipc/daemon_socket.h"

#include <fcntl.h>
#include <sys/file.h>

#include <cstring>

#include "client/process/command.h"
#include "client/process/detach.h"
#include "client/process/files.h"
#include "client/process/signals.h"
#include "proto/endpoint.h"
#include "proto/framing.h"
#include "proto/wire.pb.h"

namespace archmux {
namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;
using Connection = std::expected<Fd, std::string>;

constexpr auto kDaemonStartTimeout = 10s;
constexpr timeval kDaemonSendTimeout{.tv_sec = 3};
constexpr const char* kDaemonIdleSeconds = "600";

// Any user can create a socket in a world-writable directory, so another user's listener must own the
// directory. For the system socket, that proves nothing if other users can write to /run.
bool is_trusted_listener(uid_t listener, const std::string& path) {
  if (listener == ::geteuid() || listener == 0) return true;
  struct stat directory{};
  if (path == kSystemSocket &&
      (::stat("/run", &directory) != 0 || (directory.st_mode & (S_IWGRP | S_IWOTH)) != 0))
    return false;
  return ::stat(get_parent_directory(path).c_str(), &directory) == 0 && listener == directory.st_uid;
}

struct ConnectError {
  std::string message;
  // A daemon listens, but does not accept connections.
  bool is_backlog_full = false;
};

std::expected<Fd, ConnectError> try_connect(const std::string& path, int flags) {
  sockaddr_un address = make_socket_address(path);
  Fd socket(
      check_syscall(::socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | flags, 0), "cannot create a socket"));
  ::setsockopt(socket.get(), SOL_SOCKET, SO_SNDTIMEO, &kDaemonSendTimeout, sizeof kDaemonSendTimeout);
  if (::connect(socket.get(), reinterpret_cast<sockaddr*>(&address), sizeof address) != 0)
    return std::unexpected(
        ConnectError{"no daemon at " + path + ": " + std::strerror(errno), errno == EAGAIN});
  if (!is_trusted_listener(get_peer_credentials(socket.get()).uid, path)) {
    return std::unexpected(
        ConnectError{path + " is served by a user who is not you, root or its directory's owner"});
  }
  ::fcntl(socket.get(), F_SETFL, 0);
  return socket;
}

// Returns the read end of the daemon's standard output, which closes when the daemon exits.
Fd start_daemon(const std::string& socket) {
  std::string program = get_program_directory() + "/archmuxd";
  Command daemon{program, {program, "--socket", socket, "--idle-exit", kDaemonIdleSeconds}, {}};
  for (const char* name : {"HOME", "XDG_RUNTIME_DIR", "XDG_STATE_HOME", "XDG_CONFIG_HOME", "SPDLOG_LEVEL"}) {
    if (std::string value = get_environment_variable(name); !value.empty())
      daemon.environment.set(name, value);
  }
  daemon.environment.set(kOnDemandVariable, "1");
  Pipe daemon_output;
  ::fcntl(daemon_output.read_end.get(), F_SETFL, O_NONBLOCK);
  run_detached([&] { exec_as_service(daemon); }, daemon_output.write_end.get());
  return std::move(daemon_output.read_end);
}

// Prints the warnings that a new daemon has written to `output`, its standard output.
void forward_warnings(const Fd& output) {
  std::string text = read_chunk(output, 4096);
  for (std::string_view line : split(text, '\n')) print_error(line);
}

// Among concurrent callers, the one that acquires the lock starts the daemon, and the others wait for it.
Connection start_and_connect(const std::string& socket) {
  std::string lock_path = socket + ".start";
  Fd lock(check_syscall(open_private_file(lock_path), "cannot create " + lock_path));
  Fd daemon_output;
  for (auto deadline = Clock::now() + kDaemonStartTimeout;;) {
    bool must_start = !daemon_output && ::flock(lock.get(), LOCK_EX | LOCK_NB) == 0;
    pollfd exited{daemon_output.get(), POLLHUP, 0};
    bool has_exited = ::poll(&exited, 1, 0) > 0;
    Connection connection = connect_to_socket(socket);
    if (connection && daemon_output) forward_warnings(daemon_output);
    if (connection) return connection;
    if (has_exited || Clock::now() > deadline) return std::unexpected("archmuxd did not start on " + socket);
    if (must_start) daemon_output = start_daemon(socket);
    wait_for_events({}, 2ms);
  }
}

}  // namespace

Connection connect_to_socket(const std::string& path, int flags) {
  auto socket = try_connect(path, flags);
  if (!socket) return std::unexpected(socket.error().message);
  return std::move(*socket);
}

Connection connect_to_daemon(IfAbsent if_absent, int flags) try {
  if (if_absent == IfAbsent::kNeverWait) flags |= SOCK_NONBLOCK;
  if (std::string configured_path = get_environment_variable("ARCHMUX_SOCKET"); !configured_path.empty())
    return connect_to_socket(configured_path, flags);
  auto socket = try_connect(kSystemSocket, flags);
  // A stalled daemon counts as present, because a second daemon would double the budget.
  auto is_absent = [&] { return !socket && !socket.error().is_backlog_full; };
  for (const std::string& path : is_absent() ? get_user_sockets() : Strings()) {
    if (is_absent()) socket = try_connect(path, flags);
  }
  if (is_absent() && if_absent == IfAbsent::kStart) return start_and_connect(get_user_socket());
  if (!socket) return std::unexpected(socket.error().message);
  return std::move(*socket);
} catch (const std::runtime_error& error) {
  return std::unexpected(error.what());
}

bool notify_daemon(const ToDaemon& message) {
  Connection socket = connect_to_daemon(IfAbsent::kNeverWait);
  std::string bytes = encode_frame(message);
  return socket && ::send(socket->get(), bytes.data(), bytes.size(), MSG_NOSIGNAL) == std::ssize(bytes);
}

bool report_hits(uint32_t hits) {
  ToDaemon message;
  message.set_hits(hits);
  return notify_daemon(message);
}

}  // namespace archmux
