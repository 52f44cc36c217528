// Gives each host its own databases and log, since SQLite's write-ahead log is safe only within one kernel
// and a home directory may be on NFS.
//
// The first host to use a state directory records its name in the file `host` there, and keeps the directory
// itself, with any state of an earlier version. Other hosts use `hosts/NAME` below it.
#pragma once

#include <string>

#include "proto/base/fd.h"

namespace archmux {

class StateDirectory {
 public:
  explicit StateDirectory(const std::string& root);

  // This host's directory, which may not exist yet.
  const std::string& get_path() const { return path_; }

 private:
  std::string path_;
  // Holds a shared lock while this daemon uses the root.
  Fd owner_file_;
};

}  // namespace archmux
