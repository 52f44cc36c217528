#include "client/cache/entry.h"

#include <zstd.h>

#include "client/process/heap.h"

namespace archmux::cache {
namespace {

constexpr std::string_view kCacheFormat = "archmux cache 1\n";
static_assert(kCacheFormat.starts_with(kEntrySignature));
constexpr size_t kEntryHeaderSize = kCacheFormat.size() + 16;
constexpr size_t kMaxEntryContentsSize = size_t{1} << 30;
// Higher levels slow down a miss and save little space.
constexpr int kCompressionLevel = 1;
constexpr size_t kLargeEntrySize = size_t{256} << 10;

Digest compute_entry_checksum(const Digest& key, std::string_view frame) {
  return compute_digest(key + compute_digest(frame));
}

}  // namespace

std::optional<std::string> encode_entry(const Digest& key, std::string_view contents) {
  if (contents.size() > kMaxEntryContentsSize) return std::nullopt;
  std::string frame(ZSTD_compressBound(contents.size()), '\0');
  size_t size =
      ZSTD_compress(frame.data(), frame.size(), contents.data(), contents.size(), kCompressionLevel);
  if (ZSTD_isError(size) != 0) return std::nullopt;
  frame.resize(size);
  return std::string(kCacheFormat).append(compute_entry_checksum(key, frame)).append(frame);
}

std::optional<std::string> decode_entry(const Digest& key, std::string_view entry) {
  if (entry.size() < kEntryHeaderSize || !entry.starts_with(kCacheFormat)) return std::nullopt;
  std::string_view frame = entry.substr(kEntryHeaderSize);
  size_t size = ZSTD_getFrameContentSize(frame.data(), frame.size());
  if (size > kMaxEntryContentsSize ||
      !entry.substr(kCacheFormat.size()).starts_with(compute_entry_checksum(key, frame)))
    return std::nullopt;
  if (size >= kLargeEntrySize) enable_huge_page_heap();
  std::string contents(size, '\0');
  if (ZSTD_decompress(contents.data(), size, frame.data(), frame.size()) != size) return std::nullopt;
  return contents;
}

}  // namespace archmux::cache
