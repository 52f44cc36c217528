#include "client/trace/file_digests.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <array>
#include <climits>

#include "proto/base/fd.h"

namespace archmux::cache {
namespace {

// The digest of a file of at least this size is persisted between commands.
constexpr int64_t kLargeFileSize = 1 << 20;

Digest get_file_key(const std::string& name, uint64_t fingerprint) {
  return KeyBuilder("file").add(get_base_name(name)).add(std::to_string(fingerprint)).digest();
}

}  // namespace

Entry::Type get_entry_type(const FileStatus& status) {
  if (S_ISREG(status.mode)) return (status.mode & S_IXUSR) != 0 ? Entry::PROGRAM : Entry::FILE;
  return S_ISDIR(status.mode) ? Entry::DIRECTORY : S_ISLNK(status.mode) ? Entry::SYMLINK : Entry::SPECIAL;
}

bool is_regular_file(const Entry& entry) {
  return entry.type() == Entry::FILE || entry.type() == Entry::PROGRAM;
}

void FileDigests::import_digests(const Dependencies& dependencies) {
  for (const Directory& directory : dependencies.directories()) {
    for (const Entry& entry : directory.entries()) {
      if (is_regular_file(entry) && !entry.value().empty() && entry.fingerprint() != kNoFingerprint)
        digests_by_fingerprint_.emplace(entry.fingerprint(), entry.value());
    }
  }
}

std::optional<FileDigests::Value> FileDigests::find_known_digest(const std::string& name,
                                                                 const FileStatus& status) {
  for (uint64_t fingerprint : {status.fingerprint(), status.get_mount_fingerprint()}) {
    if (auto found = digests_by_fingerprint_.find(fingerprint); found != digests_by_fingerprint_.end())
      return Value{found->second, fingerprint};
    auto digest = fingerprint != kNoFingerprint && status.size >= kLargeFileSize
                      ? memo_.read(get_file_key(name, fingerprint))
                      : std::nullopt;
    if (digest) return Value{digests_by_fingerprint_[fingerprint] = *digest, fingerprint};
  }
  return std::nullopt;
}

std::optional<FileDigests::Value> FileDigests::get_value(int directory, const std::string& name,
                                                         const FileStatus& status) {
  if (S_ISLNK(status.mode)) {
    std::array<char, PATH_MAX> target;
    ssize_t size = ::readlinkat(directory, name.c_str(), target.data(), target.size());
    return size > 0 ? std::optional(Value{std::string(target.data(), size)}) : std::nullopt;
  }
  if (!S_ISREG(status.mode)) return Value{};
  if (auto known = find_known_digest(name, status)) return known;

  Fd file(::openat(directory, name.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  if (!file) return errno == EACCES ? std::optional(Value{}) : std::nullopt;
  uint64_t fingerprint = status.get_trusted_fingerprint(file.get());
  auto digest = compute_file_digest(file.get());
  auto after = FileStatus::read(file.get(), "");
  if (!digest || !after || after->fingerprint() != status.fingerprint()) return std::nullopt;
  if (fingerprint != kNoFingerprint && status.size >= kLargeFileSize)
    memo_.write(get_file_key(name, fingerprint), *digest);
  if (fingerprint != kNoFingerprint) digests_by_fingerprint_.emplace(fingerprint, *digest);
  return Value{std::move(*digest), fingerprint};
}

}  // namespace archmux::cache
