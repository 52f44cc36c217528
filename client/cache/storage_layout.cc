#include "client/cache/storage_layout.h"

#include <array>
#include <cstring>
#include <filesystem>

#include "client/cache/entry.h"
#include "client/cache/statistics.h"
#include "client/process/files.h"

namespace archmux::cache {
namespace {

namespace fs = std::filesystem;

constexpr size_t kKeyDigits = 32;
constexpr size_t kShardDigits = 2;
constexpr std::string_view kTagName = "CACHEDIR.TAG";
// The signature tells backup tools to skip the directory. Version 0.3 wrote it without the comment.
constexpr std::string_view kTag = "Signature: 8a477f597d28d172789f06886806bc55\n# Created by archmux.\n";
constexpr std::string_view kTagSignature = kTag.substr(0, kTag.find('#'));

bool is_hex(std::string_view text, size_t digit_count) {
  return text.size() == digit_count && text.find_first_not_of("0123456789abcdef") == std::string_view::npos;
}

bool has_only_store_files(const std::string& directory) {
  std::error_code error;
  for (const fs::path& path : fs::directory_iterator(directory, error)) {
    std::string_view name = get_base_name(path.native());
    if (!is_shard_name(name) && !is_in_flight_lock_name(name) &&
        !name.starts_with(CacheStatistics::kFilePrefix) && name != kTrimLockName)
      return false;
  }
  return !error;
}

std::string get_tag_path(const std::string& directory) { return fs::path(directory) / kTagName; }

bool is_archmux_store(const std::string& directory) {
  auto tag = read_file(get_tag_path(directory));
  return tag == kTag || (!CacheStatistics(directory).read().empty() &&
                         (tag == kTagSignature || has_only_store_files(directory)));
}

// Returns 0 if `directory` now exists, and otherwise the errno value.
int create_store_directory(const std::string& directory) {
  std::error_code parent_error;
  fs::create_directories(get_parent_directory(directory), parent_error);
  if (::mkdir(directory.c_str(), S_IRWXU) != 0)
    return errno == EEXIST ? 0 : parent_error ? parent_error.value() : errno;
  Fd tag(open_private_file(get_tag_path(directory)));
  write_all(tag.get(), kTag);
  return 0;
}

// Returns whether `directory` can be the store: false if it holds the user's own data.
std::expected<bool, std::string> prepare_store_directory(const std::string& directory) {
  auto info = get_lstat(directory);
  if (!info) {
    if (int error = create_store_directory(directory))
      return std::unexpected(directory + " cannot be created: " + std::strerror(error));
    info = get_lstat(directory);
  }
  bool is_symlink = info && S_ISLNK(info->st_mode);
  if (!info || (is_symlink && ::stat(directory.c_str(), &*info) != 0) || !S_ISDIR(info->st_mode))
    return false;
  // Its owner could control the contents of this user's object files.
  if (info->st_uid != ::geteuid()) return std::unexpected(directory + " is another user's");
  bool is_private = (info->st_mode & (S_IRWXG | S_IRWXO)) == 0;
  if ((is_symlink || !is_private) && !is_archmux_store(directory)) return false;
  // A store that a CI job has restored may have lost its mode.
  if (!is_private && ::chmod(directory.c_str(), info->st_mode & S_IRWXU) != 0 && errno != EROFS)
    return std::unexpected(directory + " cannot be made private: " + std::strerror(errno));
  return true;
}

}  // namespace

std::expected<std::string, std::string> open_store_directory(const std::string& cache_directory) {
  for (const char* name : {"/store", "/archmux-store"}) {
    std::string directory = cache_directory + name;
    auto is_usable = prepare_store_directory(directory);
    if (!is_usable) return std::unexpected(is_usable.error());
    if (*is_usable) return directory;
  }
  return std::unexpected("store and archmux-store in " + cache_directory + " were not created by archmux");
}

bool is_shard_name(std::string_view name) { return is_hex(name, kShardDigits); }

bool is_in_flight_lock_name(std::string_view name) {
  return name.ends_with(kInFlightLockSuffix) &&
         is_hex(name.substr(0, name.size() - kInFlightLockSuffix.size()), kKeyDigits);
}

bool is_entry_name(std::string_view name) {
  std::string_view stem = name.substr(0, name.find('.'));
  return is_hex(stem, kKeyDigits - kShardDigits) &&
         (name == stem || name.size() == stem.size() + std::strlen(".XXXXXX"));
}

bool has_entry_signature(const std::string& path) {
  Fd file(::open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK));
  std::array<char, kEntrySignature.size()> header{};
  ssize_t size = ::read(file.get(), header.data(), header.size());
  return size >= 0 && kEntrySignature.starts_with({header.data(), static_cast<size_t>(size)});
}

}  // namespace archmux::cache
