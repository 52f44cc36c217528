#pragma once

#include <expected>
#include <string>

#include "proto/base/fd.h"
#include "proto/wire.pb.h"

namespace archmux {

enum class IfAbsent {
  kFail,
  kStart,
  kNeverWait,  // Also fails if the daemon's listen backlog is full.
};

// Connects to the socket at `path`, with a send timeout of 3 s. Fails if the listening user is untrusted.
std::expected<Fd, std::string> connect_to_socket(const std::string& path, int flags = 0);

// Connects to ARCHMUX_SOCKET, or else to the system daemon or this user's, which is the only one that kStart
// starts. The error names the socket and the cause. `flags` are added to the socket's type.
std::expected<Fd, std::string> connect_to_daemon(IfAbsent if_absent, int flags = 0);

// Sends `message` without waiting for a reply. Returns false if no daemon accepts it.
bool notify_daemon(const ToDaemon& message);
bool report_hits(uint32_t hits);

}  // namespace archmux
