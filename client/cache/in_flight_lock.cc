#include "client/cache/in_flight_lock.h"

#include <sys/file.h>
#include <sys/stat.h>

#include <cstdlib>
#include <ctime>

namespace archmux::cache {
namespace {

constexpr time_t kHeartbeatTimeoutSeconds = 4;

}  // namespace

InFlightLock::InFlightLock(std::string path) : path_(std::move(path)) {
  Fd file(open_private_file(path_));
  if (!file) return;
  struct stat info{};
  if (::flock(file.get(), LOCK_EX | LOCK_NB) == 0) {
    locked_file_ = std::move(file);
    renew();
  } else if (errno == EWOULDBLOCK && ::fstat(file.get(), &info) == 0) {
    is_busy_ = std::abs(std::time(nullptr) - info.st_mtime) < kHeartbeatTimeoutSeconds;
  }
}

InFlightLock::~InFlightLock() {
  if (locked_file_) ::unlink(path_.c_str());
}

void InFlightLock::renew() {
  if (!locked_file_) return;
  activity_.update();
  // A step that runs on a remote worker has no descendants.
  bool is_idle = activity_.has_descendants() && activity_.get_idle_timer().has_expired();
  if (!activity_.is_stopped() && !is_idle) ::futimens(locked_file_.get(), nullptr);
}

}  // namespace archmux::cache
