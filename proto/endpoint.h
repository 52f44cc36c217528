// The paths of daemons' sockets, and Unix socket utilities.
#pragma once

#include <sys/socket.h>
#include <sys/un.h>

#include <string>
#include <vector>

#include "proto/base/fd.h"

namespace archmux {

inline constexpr const char* kSystemSocket = "/run/archmux/archmux.sock";

// Set for a daemon that a launcher starts. That daemon skips invalid lines of its config file, and reports
// them on its standard output before it listens.
inline constexpr const char* kOnDemandVariable = "ARCHMUX_ON_DEMAND";

// Returns the value of the variable `name`, or an empty string if it is unset.
std::string get_environment_variable(const char* name);

// Returns archmux's cache, state or config directory: `xdg_value`/archmux, or else
// `home`/`default_subdirectory`/archmux. Empty if neither `xdg_value` nor `home` is an absolute path.
std::string get_xdg_directory(const std::string& xdg_value, const std::string& home,
                              const char* default_subdirectory);

// Returns the paths where the calling user's daemon may listen, and creates their private directories. Throws
// if there is none. The name contains the protocol version, so upgraded launchers start a compatible daemon.
std::vector<std::string> get_user_sockets();
// Returns the first of `get_user_sockets`, where a new daemon listens.
std::string get_user_socket();
bool is_user_socket(const std::string& path);

// Throws if the path is too long for a socket.
sockaddr_un make_socket_address(const std::string& path);

// Returns a socket that listens on `path`. Throws on failure.
Fd listen_on(const std::string& path);

// Returns false if the peer has disconnected or the send timeout has expired. Never raises SIGPIPE.
bool send_all(int socket, std::string_view bytes);

// Returns the peer's user and process ids, from SO_PEERCRED.
ucred get_peer_credentials(int socket);

}  // namespace archmux
