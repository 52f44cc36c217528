#include "client/trace/digest.h"

#define XXH_INLINE_ALL
#include <unistd.h>
#include <xxhash.h>

#include <array>

namespace archmux::cache {
namespace {

Digest to_digest(XXH128_hash_t hash) {
  XXH128_canonical_t bytes;
  XXH128_canonicalFromHash(&bytes, hash);
  return {std::begin(bytes.digest), std::end(bytes.digest)};
}

}  // namespace

Digest compute_digest(std::string_view bytes) { return to_digest(XXH3_128bits(bytes.data(), bytes.size())); }

std::optional<Digest> compute_file_digest(int descriptor) {
  XXH3_state_t state{};
  XXH3_128bits_reset(&state);
  std::array<char, 65536> buffer;
  for (ssize_t count = 0; (count = ::read(descriptor, buffer.data(), buffer.size())) != 0;) {
    if (count < 0) return std::nullopt;
    XXH3_128bits_update(&state, buffer.data(), count);
  }
  return to_digest(XXH3_128bits_digest(&state));
}

uint64_t get_checksum(const Digest& digest) {
  XXH128_canonical_t bytes{};
  digest.copy(reinterpret_cast<char*>(bytes.digest), sizeof bytes.digest);
  return XXH128_hashFromCanonical(&bytes).low64;
}

KeyBuilder& KeyBuilder::add(std::string_view part) {
  parts_.append(std::to_string(part.size())).append(":").append(part);
  return *this;
}

KeyBuilder& KeyBuilder::add(const Strings& parts) {
  add(std::to_string(parts.size()));
  for (const std::string& part : parts) add(part);
  return *this;
}

}  // namespace archmux::cache
