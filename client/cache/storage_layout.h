// The file names in a store's directory, and the checks that archmux created a file. ARCHMUX_CACHE_DIR may
// already contain a user's `store/`, so a name alone never permits a deletion.
#pragma once

#include <expected>
#include <string>
#include <string_view>

namespace archmux::cache {

inline constexpr std::string_view kInFlightLockSuffix = ".claim";
inline constexpr std::string_view kTrimLockName = "trim.lock";

// Returns the store directory in `cache_directory`, creating it if necessary, or an error message. Its name
// is `store`, or `archmux-store` if `store` holds the user's own data.
std::expected<std::string, std::string> open_store_directory(const std::string& cache_directory);

bool is_shard_name(std::string_view name);
bool is_in_flight_lock_name(std::string_view name);
// Also accepts the temporary name that an entry has while it is written.
bool is_entry_name(std::string_view name);

// Whether the file at `path` is an entry of any format version, or one truncated within its signature.
bool has_entry_signature(const std::string& path);

}  // namespace archmux::cache
