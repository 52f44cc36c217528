#include "client/cache/statistics.h"

#include <fcntl.h>
#include <sys/file.h>

#include <array>
#include <optional>

#include "client/process/files.h"
#include "proto/base/strings.h"

namespace archmux::cache {
namespace {

constexpr int kStatisticsShardCount = 256;
// The size is fixed, so that an update is a single write that succeeds even on a full disk.
constexpr size_t kStatisticsFileSize = 2048;

// Returns nullopt, for a user's file, unless `file` is empty or has a statistics file's size and padding.
std::optional<CacheStatistics::Counts> read_counts(const Fd& file) {
  std::array<char, kStatisticsFileSize + 1> text{};
  ssize_t size = ::pread(file.get(), text.data(), text.size(), 0);
  if (size != 0 &&
      (size != kStatisticsFileSize || std::string_view(text.data() + kStatisticsFileSize - 2, 2) != "\n\n"))
    return std::nullopt;
  CacheStatistics::Counts counts;
  for (std::string_view line : split({text.data(), static_cast<size_t>(size)}, '\n')) {
    auto fields = split(line, ' ');
    auto count = fields.size() == 2 ? parse_leading_number(fields[1]) : std::nullopt;
    if (count && *count > INT64_MIN / 1024 && *count < INT64_MAX / 1024)
      counts[std::string(fields[0])] = *count;
  }
  return counts;
}

bool write_counts(const Fd& file, const CacheStatistics::Counts& counts) {
  std::string text;
  for (const auto& [name, count] : counts) text += name + " " + std::to_string(count) + "\n";
  text.resize(kStatisticsFileSize - 2, '\n');
  text += "\n\n";
  return write_all(file.get(), text);
}

bool try_lock_shard(const Fd& file) {
  return ::flock(file.get(), LOCK_EX | LOCK_NB) == 0 || errno != EWOULDBLOCK;
}

// Returns an invalid descriptor if `path` is not a file, and nullopt if no later shard can be opened either.
std::optional<Fd> open_shard(const std::string& path, int flags) {
  Fd file(::open(path.c_str(), flags | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK, S_IRUSR | S_IWUSR));
  if (!file && errno != ELOOP && errno != EISDIR && errno != ENXIO) return std::nullopt;
  return file;
}

}  // namespace

void CacheStatistics::save() {
  for (int shard = 0; shard < kStatisticsShardCount && !unsaved_.empty(); ++shard) {
    auto file = open_shard(get_shard_path(shard), O_RDWR | O_CREAT);
    if (!file) break;
    auto counts = try_lock_shard(*file) ? read_counts(*file) : std::nullopt;
    if (!counts) continue;
    for (const auto& [name, amount] : std::exchange(unsaved_, {})) (*counts)[name] += amount;
    write_counts(*file, *counts);
  }
  unsaved_.clear();
}

CacheStatistics::Counts CacheStatistics::read() const {
  Counts sums = unsaved_;
  for (int shard = 0; shard < kStatisticsShardCount; ++shard) {
    auto file = open_shard(get_shard_path(shard), O_RDONLY);
    if (!file) break;
    for (const auto& [name, count] : read_counts(*file).value_or(Counts())) sums[name] += count;
  }
  return sums;
}

int64_t CacheStatistics::take(const std::string& name) const {
  int64_t taken = 0;
  for (int shard = 0; shard < kStatisticsShardCount; ++shard) {
    auto file = open_shard(get_shard_path(shard), O_RDWR);
    if (!file) break;
    Counts counts = try_lock_shard(*file) ? read_counts(*file).value_or(Counts()) : Counts();
    auto count = counts.extract(name);
    if (count && write_counts(*file, counts)) taken += count.mapped();
  }
  return taken;
}

}  // namespace archmux::cache
