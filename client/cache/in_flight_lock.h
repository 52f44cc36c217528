// Marks a step as running, so that an identical step waits for its result. The holder updates the lock file's
// mtime as a heartbeat, because with a lock alone a stopped process would block the others forever.
#pragma once

#include <string>

#include "client/process/activity_monitor.h"
#include "proto/base/fd.h"

namespace archmux::cache {

class InFlightLock {
 public:
  explicit InFlightLock(std::string path);
  InFlightLock(const InFlightLock&) = delete;
  InFlightLock& operator=(const InFlightLock&) = delete;
  ~InFlightLock();

  // Whether another process holds the lock and has a recent heartbeat.
  bool is_busy() const { return is_busy_; }
  // Updates the heartbeat, unless the tool, a descendant of this process, is stopped or idle.
  void renew();

 private:
  std::string path_;
  Fd locked_file_;
  ActivityMonitor activity_;
  bool is_busy_ = false;
};

}  // namespace archmux::cache
