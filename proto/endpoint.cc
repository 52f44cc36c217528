#include "proto/endpoint.h"

#include <sys/stat.h>

#include <cstdlib>
#include <stdexcept>

#include "proto/base/strings.h"
#include "proto/framing.h"

namespace archmux {
namespace {

bool make_private_directory(const std::string& path) {
  struct stat info{};
  ::mkdir(path.c_str(), S_IRWXU);
  return ::lstat(path.c_str(), &info) == 0 && S_ISDIR(info.st_mode) && info.st_uid == ::geteuid() &&
         (info.st_mode & (S_IWGRP | S_IWOTH)) == 0;
}

bool is_own_directory(const std::string& path) {
  struct stat info{};
  return ::stat(path.c_str(), &info) == 0 && S_ISDIR(info.st_mode) && info.st_uid == ::geteuid();
}

// Whether `path` is a value that login managers give XDG_RUNTIME_DIR, such as /run/user/1000.
bool is_login_directory(std::string_view path) {
  if (path.starts_with("/var/run/")) path.remove_prefix(std::string_view("/var").size());
  size_t depth = split(path, '/').size();
  return (path.starts_with("/run/") && depth <= 3) || path == "/mnt/wslg/runtime-dir" ||
         (path.starts_with("/tmp/") && depth == 2 &&
          (path.starts_with("/tmp/runtime-") || path.ends_with("-runtime-dir")));
}

// A login session has XDG_RUNTIME_DIR, and cron, sudo and `env -i` do not, so the result depends on the user
// id instead. Only a value that no login manager sets selects a separate instance. TMPDIR is never used:
// builds set and delete their own.
Strings get_runtime_directories() {
  std::string configured = get_environment_variable("XDG_RUNTIME_DIR");
  if (configured.starts_with('/') && !is_login_directory(configured) &&
      make_private_directory(configured + "/archmux"))
    return {configured + "/archmux"};
  std::string user_id = std::to_string(::geteuid());
  // In a user namespace, the directory is named after the user id outside it.
  bool is_mapped = configured.starts_with("/run/user/") && is_own_directory(configured);
  std::string login = is_mapped ? configured : "/run/user/" + user_id;
  std::string temporary = "/tmp/archmux-" + user_id;
  Strings directories;
  if (is_own_directory(login) && make_private_directory(login + "/archmux"))
    directories.push_back(login + "/archmux");
  if (make_private_directory(temporary)) directories.push_back(temporary);
  if (directories.empty()) throw std::runtime_error(temporary + " is not a private directory of this user");
  return directories;
}

}  // namespace

std::string get_environment_variable(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

std::string get_xdg_directory(const std::string& xdg_value, const std::string& home,
                              const char* default_subdirectory) {
  if (xdg_value.starts_with('/')) return xdg_value + "/archmux";
  return home.starts_with('/') ? home + "/" + default_subdirectory + "/archmux" : "";
}

std::vector<std::string> get_user_sockets() {
  Strings paths = get_runtime_directories();
  for (std::string& path : paths) path += "/daemon-" + std::to_string(kProtocol) + ".sock";
  return paths;
}

std::string get_user_socket() { return get_user_sockets().front(); }

bool is_user_socket(const std::string& path) try {
  return path.contains("/daemon-") && contains(get_user_sockets(), path);
} catch (const std::runtime_error&) {
  return false;
}

sockaddr_un make_socket_address(const std::string& path) {
  sockaddr_un address{.sun_family = AF_UNIX};
  if (path.size() >= sizeof address.sun_path) {
    throw std::runtime_error("a socket's path must be under " + std::to_string(sizeof address.sun_path) +
                             " bytes: " + path);
  }
  path.copy(address.sun_path, path.size());
  return address;
}

Fd listen_on(const std::string& path) {
  sockaddr_un address = make_socket_address(path);
  Fd listener(check_syscall(::socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0), "cannot create a socket"));
  check_syscall(::bind(listener.get(), reinterpret_cast<sockaddr*>(&address), sizeof address),
                "cannot listen on " + path);
  check_syscall(::listen(listener.get(), SOMAXCONN), "cannot listen on " + path);
  return listener;
}

bool send_all(int socket, std::string_view bytes) {
  while (!bytes.empty()) {
    ssize_t count = ::send(socket, bytes.data(), bytes.size(), MSG_NOSIGNAL);
    if (count < 0 && errno != EINTR) return false;
    bytes.remove_prefix(std::max<ssize_t>(count, 0));
  }
  return true;
}

ucred get_peer_credentials(int socket) {
  ucred peer{};
  socklen_t size = sizeof peer;
  check_syscall(::getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &peer, &size), "identifying the socket's peer");
  return peer;
}

}  // namespace archmux
