// Collects a result's dependencies. A path is resolved one component at a time, as the kernel does, so that
// every symlink in it becomes a dependency, which also covers the results of `realpath`.
#pragma once

#include <map>
#include <set>
#include <string>

#include "client/process/environment.h"
#include "client/trace/file_digests.h"
#include "proto/names.h"

namespace archmux::cache {

class DependencyCollector {
 public:
  DependencyCollector(FileDigests& digests, const Environment& environment)
      : digests_(digests), environment_(environment) {}

  // Adds `path` as a dependency, and returns its status, or null if it does not exist.
  const FileStatus* look_up(std::string_view path);
  // Returns the recorded digest of the regular file at `path`, or an empty string if there is none.
  Digest get_digest(std::string_view path);
  void add(Condition::Kind kind, const std::string& name = "");
  void add(const Dependencies& dependencies);
  // Adds a condition for each pair of identical files that contain `once`, or for all pairs if `has_import`.
  void add_pragma_once_conditions(bool has_import);

  // Moves the dependencies out. Fails with INPUT_CHANGED if one changed during the collection.
  OrReason<Dependencies> take_dependencies();

 private:
  struct Node {
    std::optional<FileStatus> status;
    std::optional<Entry> entry;  // Set once the file is a dependency.
  };
  struct DirectoryNode {
    FileStatus status;
    uint64_t fingerprint = kNoFingerprint;
    std::map<std::string, Node> nodes;
    std::set<std::string> missing;
  };
  struct Resolution;

  // The first call for `directory` takes its fingerprint, before any name in it is looked up.
  DirectoryNode& get_directory(const std::string& directory);
  bool resolve_path(Resolution& resolution, std::string_view path, bool in_symlink);
  Entry& record_entry(const std::string& directory, const std::string& name, Node& node);

  FileDigests& digests_;
  const Environment& environment_;
  std::map<std::string, DirectoryNode> directories_;
  std::map<std::pair<Condition::Kind, std::string>, std::string> conditions_;
  bool is_inconsistent_ = false;
};

}  // namespace archmux::cache
