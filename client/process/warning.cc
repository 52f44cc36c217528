#include "client/process/warning.h"

#include <sys/file.h>

#include <ctime>

#include "client/process/files.h"
#include "proto/endpoint.h"

namespace archmux {

void print_warning_once(const std::string& message) try {
  constexpr time_t kIntervalSeconds = 3600;
  // The marker is empty until the warning is first printed. Its mtime is when it was last printed.
  Fd marker(open_private_file(get_parent_directory(get_user_socket()) + "/warning-" +
                              std::to_string(compute_stable_hash(message))));
  struct stat info{};
  if (!marker || ::flock(marker.get(), LOCK_EX | LOCK_NB) != 0 || ::fstat(marker.get(), &info) != 0) return;
  if (info.st_size != 0 && std::abs(std::time(nullptr) - info.st_mtime) < kIntervalSeconds) return;
  if (::ftruncate(marker.get(), 1) == 0 && ::futimens(marker.get(), nullptr) == 0)
    print_error("warning: " + escape_unprintable(message));
} catch (const std::runtime_error&) {
  // Without a runtime directory for the marker, every compile would print it.
  return;
}

}  // namespace archmux
