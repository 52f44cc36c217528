// The state of a daemon as last seen by one user's launchers, stored in that user's runtime directory. The
// values are symlinks, so an update is atomic and is not subject to `ulimit -f`. If the directory is
// unusable, nothing is recorded.
#pragma once

#include <optional>
#include <string>

namespace archmux {

class DaemonRecord {
 public:
  // Returns the record of the daemon that this process's environment selects.
  static DaemonRecord locate();

  bool is_unresponsive() const;
  void set_unresponsive(bool is_unresponsive) const;

  // The daemon's budget at its latest grant.
  std::optional<unsigned> get_host_slots() const;
  void set_host_slots(unsigned slot_count) const;

  // The file for SlotLease. Empty if the directory is unusable.
  std::string get_lease_path() const { return get_path("leases"); }

 private:
  std::string get_path(const char* field) const { return prefix_.empty() ? "" : prefix_ + field; }

  std::string prefix_;
};

}  // namespace archmux
