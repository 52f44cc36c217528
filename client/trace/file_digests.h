// Computes the digests of files, and memoizes them by stat fingerprint so that each version is read once.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <unordered_map>

#include "client/process/file_status.h"
#include "client/trace/digest.h"
#include "proto/cache.pb.h"

namespace archmux::cache {

Entry::Type get_entry_type(const FileStatus& status);
bool is_regular_file(const Entry& entry);

class FileDigests {
 public:
  struct Value {
    // A file's digest or a symlink's target. Empty for an unreadable file.
    std::string contents;
    // From `FileStatus::get_trusted_fingerprint`.
    uint64_t fingerprint = kNoFingerprint;
  };

  // Persists the digests of large files between commands.
  struct Memo {
    std::function<std::optional<Digest>(const Digest& key)> read;
    std::function<void(const Digest& key, const Digest& digest)> write;
  };

  explicit FileDigests(Memo memo) : memo_(std::move(memo)) {}

  // Returns the Entry value for `name` in `directory`, or nullopt if the file no longer matches `status`.
  std::optional<Value> get_value(int directory, const std::string& name, const FileStatus& status);
  // Memoizes the digests in `dependencies`, which another process has just computed.
  void import_digests(const Dependencies& dependencies);

 private:
  std::optional<Value> find_known_digest(const std::string& name, const FileStatus& status);

  Memo memo_;
  std::unordered_map<uint64_t, Digest> digests_by_fingerprint_;
};

}  // namespace archmux::cache
