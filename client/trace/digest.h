// 128-bit XXH3 digests. They do not resist deliberate collisions, so a shared cache must trust its writers.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "proto/base/strings.h"

namespace archmux::cache {

// Sixteen raw bytes.
using Digest = std::string;

Digest compute_digest(std::string_view bytes);
// Hashes `descriptor` from its current offset to its end. Returns nullopt on a read error.
std::optional<Digest> compute_file_digest(int descriptor);

// Returns the low 64 bits of `digest`, the form in which a trace records file contents.
uint64_t get_checksum(const Digest& digest);

// Builds a cache key from length-prefixed parts.
class KeyBuilder {
 public:
  // Keys with a different `purpose` or archmux version are distinct.
  explicit KeyBuilder(std::string_view purpose) { add(ARCHMUX_VERSION).add(purpose); }

  KeyBuilder& add(std::string_view part);
  KeyBuilder& add(const Strings& parts);
  Digest digest() const { return compute_digest(parts_); }

 private:
  std::string parts_;
};

}  // namespace archmux::cache
