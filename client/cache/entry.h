// The encoding of a cache entry: a format identifier, a checksum of the key and the frame, and a zstd frame.
#pragma once

#include <optional>

#include "client/trace/digest.h"

namespace archmux::cache {

// Entries of every format version start with this.
inline constexpr std::string_view kEntrySignature = "archmux cache ";

// Returns nullopt if `contents` exceeds 1 GiB or cannot be compressed.
std::optional<std::string> encode_entry(const Digest& key, std::string_view contents);
// Returns nullopt if `entry` is corrupt, has another format, or was encoded for another `key`.
std::optional<std::string> decode_entry(const Digest& key, std::string_view entry);

}  // namespace archmux::cache
