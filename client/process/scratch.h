#pragma once

#include <string>

#include "proto/base/fd.h"

namespace archmux {

// Whether the file system of `directory` has so little free space that a tool's output may be truncated.
bool is_nearly_full(const std::string& directory);

// A private directory for one request's intermediate files. The request's processes hold a lock in it, which
// distinguishes it from a killed launcher's. A process id could not, because containers share TMPDIR.
class ScratchDirectory {
 public:
  // Throws if the directory cannot be created in `parent`.
  explicit ScratchDirectory(const std::string& parent);
  ScratchDirectory(const ScratchDirectory&) = delete;
  ScratchDirectory& operator=(const ScratchDirectory&) = delete;
  ~ScratchDirectory();

  const std::string& parent() const { return parent_; }
  const std::string& path() const { return path_; }

  bool exists() const;
  // Whether the directory has been removed or its file system is nearly full.
  bool is_unusable() const;
  void clear() const;
  // Removes the scratch directories of this user's dead launchers from `parent()`.
  void remove_abandoned() const;

 private:
  std::string parent_;
  std::string path_;
  Fd lock_;
};

}  // namespace archmux
