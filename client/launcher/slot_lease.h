// The slots that this launcher uses, published to its user's other launchers so that they stay within the
// budget while no daemon answers. Slots that a daemon has granted are published too.
//
// A lease is a POSIX record lock on an empty file. Its length is the slot count, and its offset encodes its
// expiry time. So a lease ends with its process, is not inherited by forked children, and expires if its
// holder is stopped, frozen or idle. No operation blocks, and if the file is unusable every request succeeds.
#pragma once

#include <sys/types.h>

#include <optional>
#include <string>
#include <vector>

#include "client/process/activity_monitor.h"
#include "proto/base/fd.h"

namespace archmux {

class SlotLease {
 public:
  SlotLease() = default;
  // A process may have only one SlotLease for `path`, because closing any descriptor drops all its record
  // locks.
  explicit SlotLease(const std::string& path) : file_(open_private_file(path)) {}

  unsigned get_slot_count() const { return slot_count_; }
  // Publishes `slot_count` slots, whether they are free or not.
  void set_slot_count(unsigned slot_count);
  // Takes up to `requested_count` slots, so that all leases total at most `slot_limit`. Returns false if none
  // is free. Leases of this process's ancestors do not count, because those wait for it.
  bool try_acquire(unsigned requested_count, unsigned slot_limit);
  // Extends the lease if this process's descendants are active. Call it at least every few seconds.
  void renew();

  // Publishes whether a daemon counts this launcher's slots.
  void set_declared(bool is_declared);
  // Whether another launcher uses slots that no daemon counts.
  bool has_undeclared_peer() const;

 private:
  void publish();
  unsigned count_peer_slots();
  unsigned count_slots_between(off_t begin, off_t end);
  bool is_ancestor(pid_t process);

  Fd file_;
  unsigned slot_count_ = 0;
  bool is_declared_ = true;
  std::optional<off_t> lock_offset_;
  uint16_t lock_id_ = static_cast<uint16_t>(::getpid());
  ActivityMonitor activity_;
  std::optional<std::vector<pid_t>> ancestors_;
};

}  // namespace archmux
